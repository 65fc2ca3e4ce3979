kubeguides topology label
