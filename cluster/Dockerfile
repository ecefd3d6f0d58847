# From the root of the checkout:
#   docker build -f cluster/Dockerfile -t twostream:cpu .
#   docker build -f cluster/Dockerfile -t twostream:cuda --build-arg DEVICE=cuda .
#
# CUDA comes inside the wheels, so a GPU host needs only NVIDIA's driver and container toolkit.

ARG DEVICE=cpu

FROM python:3.11-slim-bookworm AS base
# g++ is for train.compile, wget for KubeRay's probes, and the rest for Ray's launcher.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --shell /bin/bash --uid 1000 ray
ENV PIP_NO_CACHE_DIR=1

FROM base AS cpu
RUN pip install --index-url https://download.pytorch.org/whl/cpu \
    'torch>=2.14.1,<2.15' 'torchvision>=0.29.1,<0.30'

FROM base AS cuda
ENV EXTRAS="[cuda]" NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM ${DEVICE}
# psycopg lets the same image be the MLflow server.
RUN --mount=type=bind,target=/source \
    pip install "/source${EXTRAS:-}" 'psycopg[binary]>=3.3,<4'
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
USER 1000
WORKDIR /home/ray
CMD ["bash"]
