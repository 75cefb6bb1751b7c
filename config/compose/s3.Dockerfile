# MinIO has withdrawn its images from Docker Hub, so this takes the build that the tests use.
FROM condaforge/miniforge3:latest AS install
RUN conda create --yes --prefix /opt/minio minio-server

FROM debian:bookworm-slim
COPY --from=install /opt/minio/bin/minio /usr/bin/minio
# A folder that is there at the first start becomes a bucket.
RUN mkdir -p /data/lake && chown -R nobody /data
USER nobody
ENV HOME=/tmp MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off
CMD ["minio", "server", "/data"]
