kubeguides cpu recommend
