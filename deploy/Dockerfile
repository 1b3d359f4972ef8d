# In a clone: docker build -f deploy/Dockerfile -t muster .
#
# Workers run in the node's container, so for nodes set BASE to the image that your jobs need:
# Debian 12, Ubuntu 22.04 or later. README.md beside this file has the flags of docker run.
ARG BASE=debian:bookworm-slim

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make install DESTDIR=/out PREFIX=/usr/local

FROM ${BASE}
USER root
# Muster loads libibverbs for RDMA. NVIDIA's container toolkit mounts NVML and CUDA's driver.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ibverbs-providers libibverbs1 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/usr/local/bin/muster* /usr/local/bin/
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility MUSTER_DATA_DIR=/var/lib/muster
VOLUME /var/lib/muster
EXPOSE 7400/tcp 7400/udp 7401/tcp
ENTRYPOINT []
CMD ["muster", "--help"]
