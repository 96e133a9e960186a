"""Experiment and study settings, and their TOML files."""
