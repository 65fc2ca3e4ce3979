kubeguides lab stage spot-interruption
