kubeguides cpu recommend --check
