"""Limits, addresses and environment variables that all backends share."""

MAX_WORKERS = 1024
WORKER_MEMORY_BYTES = 5 * 2**29  # what one worker needs at the default number of training samples
DEFAULT_SCHEDULER_PORT = 8786
# Dask's HTTP servers cannot be disabled, only bound to loopback.
LOOPBACK_HTTP_ADDRESS = "127.0.0.1:0"
TLS_PRELOAD_MODULE = "fera_dist.cluster.backends.tls"  # for the --preload option of Dask's commands

# Dask supplies the parallelism, and BLAS rounds differently for each number of threads.
SINGLE_THREAD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}
# With Dask's glibc settings, each large array is unmapped when freed, and page-faults on reuse.
MALLOC_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TOP_PAD_": str(2**25)}
# Loopback is shared with a host's other users, so Dask's HTTP servers get no routes.
NO_HTTP_ROUTES_ENVIRONMENT = {
    "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
}
REMOTE_WORKER_ENVIRONMENT = (
    SINGLE_THREAD_ENVIRONMENT | MALLOC_ENVIRONMENT | NO_HTTP_ROUTES_ENVIRONMENT
)
