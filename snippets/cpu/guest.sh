kubeguides cpu recommend --guest rhel10 --top 1
