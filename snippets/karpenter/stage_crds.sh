kubeguides lab stage helm-crds
