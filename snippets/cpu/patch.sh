kubeguides cpu patch
