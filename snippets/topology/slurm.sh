kubeguides topology export slurm
