kubeguides cpu patch host-model --force
