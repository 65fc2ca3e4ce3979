"""The lab's AWS account: moto, and the calls that it lacks."""
