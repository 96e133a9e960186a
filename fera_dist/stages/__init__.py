"""The Dask stages of a run or a prediction, one in each module."""
