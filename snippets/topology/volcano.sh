kubeguides topology export volcano > hypernodes.yaml
head -n 18 hypernodes.yaml
