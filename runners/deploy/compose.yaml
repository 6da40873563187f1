# A Flink cluster for beam-pipeline. From a checkout:
#   DATA=/some/folder docker compose -f runners/deploy/compose.yaml up --build
# DATA is mounted at the same path in the worker pools, so that --input and --output mean the same there.
x-flink: &flink
  image: flink:2.2.1-java17
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.numberOfTaskSlots: 1
      restart-strategy.type: fixed-delay
      restart-strategy.fixed-delay.attempts: 1

x-pool: &pool
  build:
    context: ../..
    dockerfile_inline: |
      FROM python:3.11-slim
      COPY setup.py pyproject.toml README.md LICENSE /src/
      COPY beam_pipeline /src/beam_pipeline
      COPY transforms /src/transforms
      COPY runners /src/runners
      RUN pip install --no-cache-dir --constraint /src/runners/deploy/constraints.txt "/src[gcp,aws,hadoop]"
      ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""
      RUN python -m beam_pipeline.transforms.precompile
  command: beam-pipeline cluster pool
  environment: [MONGO_PASSWORD, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY]
  volumes: ["${DATA:?Set DATA to the folder of your input and output}:${DATA}"]

services:
  jobmanager:
    <<: *flink
    command: jobmanager
    ports: ["127.0.0.1:8081:8081"]
  taskmanager-1:
    <<: *flink
    command: taskmanager
    depends_on: [jobmanager]
  taskmanager-2:
    <<: *flink
    command: taskmanager
    depends_on: [jobmanager]
  # A TaskManager and its workers reach each other on localhost, so they share a network namespace.
  pool-1:
    <<: *pool
    network_mode: service:taskmanager-1
  pool-2:
    <<: *pool
    network_mode: service:taskmanager-2
