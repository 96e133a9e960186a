# A scheduler, workers and a driver on one host, with mutual TLS. No port is published.
name: fera

x-common: &common
  image: fera-dist
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
  user: ${FERA_USER:?set it to the output of id -u}
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  init: true

x-no-http: &no-http  # Dask's HTTP servers cannot be disabled, only left without routes
  DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES: "[]"
  DASK_DISTRIBUTED__WORKER__HTTP__ROUTES: "[]"

x-s3: &s3  # passed on where they are set
  AWS_ENDPOINT_URL:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:

services:
  scheduler:
    <<: *common
    command: >-
      dask scheduler --host tls://0.0.0.0 --port 8786
      --tls-ca-file /run/secrets/ca.pem
      --tls-cert /run/secrets/scheduler.pem --tls-key /run/secrets/scheduler.key
      --preload fera_dist.cluster.backends.tls
      --no-dashboard --dashboard-address 127.0.0.1:0
    secrets: [ca.pem, scheduler.pem, scheduler.key]
    environment: *no-http

  worker:
    <<: *common
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 0
      --tls-ca-file /run/secrets/ca.pem
      --tls-cert /run/secrets/worker.pem --tls-key /run/secrets/worker.key
      --preload fera_dist.cluster.backends.tls
      --no-dashboard --dashboard-address 127.0.0.1:0
    secrets: [ca.pem, worker.pem, worker.key]
    environment:
      <<: [*s3, *no-http]
    volumes: &data ["${FERA_DATA:?set it to the absolute path of the directory with your videos}:/data"]
    depends_on: [scheduler]
    deploy: {replicas: "${FERA_WORKERS:-2}"}

  driver:
    <<: *common
    profiles: [driver]
    entrypoint: [fera]
    secrets: [ca.pem, client.pem, client.key]
    environment:
      <<: *s3
      DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/ca.pem
      DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /run/secrets/client.pem
      DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /run/secrets/client.key
    volumes: *data
    depends_on: [worker]

secrets:
  ca.pem: {file: fera-certs/ca.pem}
  scheduler.pem: {file: fera-certs/scheduler.pem}
  scheduler.key: {file: fera-certs/scheduler.key}
  worker.pem: {file: fera-certs/worker.pem}
  worker.key: {file: fera-certs/worker.key}
  client.pem: {file: fera-certs/client.pem}
  client.key: {file: fera-certs/client.key}
