"""Cluster backends (SSH, SLURM, Kubernetes) and the code that they share."""
