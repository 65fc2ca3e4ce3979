kubeguides topology label --yes
