kubeguides lab stage aaq-off
