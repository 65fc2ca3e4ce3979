kubeguides lab stage move gpu-07
