kubeguides lab stage add-old-node
