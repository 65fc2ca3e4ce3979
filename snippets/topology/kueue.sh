kubeguides topology export kueue
