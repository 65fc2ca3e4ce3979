kubeguides topology show --resources nvidia.com/gpu
