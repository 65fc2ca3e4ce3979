"""What the AAQ and CPU guides both need to know about KubeVirt."""
