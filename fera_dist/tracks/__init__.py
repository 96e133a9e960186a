"""Faces over time: the types that the layers above pass to each other."""
