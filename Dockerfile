FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/ingestd /ingestd

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/ingestd --create-home --shell /usr/sbin/nologin ingestd
COPY --from=build /ingestd /usr/bin/ingestd
USER 10001:10001
VOLUME /var/lib/ingestd
ENTRYPOINT ["ingestd"]
CMD ["serve", "/etc/ingestd"]
