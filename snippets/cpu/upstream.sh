kubeguides cpu recommend --strategy upstream
