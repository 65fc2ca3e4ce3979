kubeguides cpu migrations
