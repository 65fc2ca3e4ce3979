"""Turn what was discovered into findings. A judge is a function of a `Setup` that yields them."""
