# From the root of the checkout: docker build --file deploy/docker/Dockerfile --tag fera-dist .
FROM python:3.14-slim

COPY .python-version hatch_build.py pyproject.toml README.md LICENSE /tmp/source/
COPY fera_dist /tmp/source/fera_dist
RUN pip install --no-cache-dir "/tmp/source[cluster,s3]" && rm -r /tmp/source

# With the face models inside, the image needs no internet.
RUN XDG_CACHE_HOME=/opt fera weights && chmod -R a+rX /opt/fera-dist

# Any user may run it, and only /tmp need be writable.
ENV FERA_WEIGHTS=/opt/fera-dist/weights \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    MALLOC_TOP_PAD_=33554432 \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1
USER 1000
WORKDIR /data
CMD ["fera", "--help"]
