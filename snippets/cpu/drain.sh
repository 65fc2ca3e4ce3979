kubeguides cpu migrations --drain cooper-1
