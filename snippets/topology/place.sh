kubeguides topology place --template job.yaml
