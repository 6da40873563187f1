# One image for the Flex Template's launcher and for its workers.
# `beam-pipeline template build` fills in the arguments, and puts the wheel beside this file.
ARG PYTHON=3.11
ARG BEAM=2.78.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base:20260122-rc00 AS launcher
FROM python:${PYTHON}-slim

ARG BEAM
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY launch.py constraints.txt beam_pipeline-*.whl /template/
RUN pip install --no-cache-dir --constraint /template/constraints.txt \
    "apache-beam==${BEAM}" "$(echo /template/*.whl)[gcp,aws,hadoop,tables]" && pip check

# The kernels are compiled once, for any processor of this architecture. The workers find them by the same settings.
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""
RUN python -m beam_pipeline.transforms.precompile

# This image's own name, so that a launch asks for it as the workers' image.
ARG IMAGE=
ENV BEAM_PIPELINE_IMAGE=${IMAGE} \
    FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    MALLOC_TRIM_THRESHOLD_=134217728
ENTRYPOINT ["/opt/apache/beam/boot"]
