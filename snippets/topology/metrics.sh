kubeguides topology export metrics
