# One image for the coordinator, the workers and clients, on GPUs or CPUs. From the repository's root:
#   docker build -f deploy/Dockerfile -t cctop .

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN python3 -m venv /opt/cctop && /opt/cctop/bin/pip install --no-cache-dir .

# The torch wheel brings CUDA and NCCL, so a node needs only NVIDIA's driver and container toolkit.
FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home cctop
COPY --from=build /opt/cctop /opt/cctop
ENV PATH=/opt/cctop/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
ENTRYPOINT ["cctop"]
