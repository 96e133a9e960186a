"""Running tasks on a Dask cluster: caching, progress and worker validation."""
