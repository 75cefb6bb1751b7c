# A demonstration: ingestd loads the sample orders from an FTP server into s3://lake/orders.
#
#   docker compose up --build
#   curl -T orders_emea_new.csv ftp://127.0.0.1:2121/outbox/
#
# Two nodes that share a ledger on PostgreSQL, and load s3://lake/shared-orders:
#
#   docker compose --profile cluster up --build node1 node2
name: ingestd

x-s3-keys: &s3-keys
  MINIO_ROOT_USER: demo
  MINIO_ROOT_PASSWORD: ${S3_SECRET:-demo-secret}

x-ledger-keys: &ledger-keys
  POSTGRES_USER: ingestd
  POSTGRES_PASSWORD: ${LEDGER_SECRET:-demo-secret}

x-node: &node
  profiles: [cluster]
  build: .
  command: [serve, /etc/ingestd]
  environment:
    <<: [*s3-keys, *ledger-keys]
  volumes:
    - ./config/compose/cluster:/etc/ingestd:ro
  depends_on:
    ftp:
      condition: service_healthy
    s3:
      condition: service_healthy
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 90s

services:
  ingestd:
    build: .
    command: [serve, /etc/ingestd]
    environment: *s3-keys
    volumes:
      - ./config/compose:/etc/ingestd:ro
      - state:/var/lib/ingestd
    depends_on:
      ftp:
        condition: service_healthy
      s3:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 90s

  node1: *node
  node2: *node

  postgres:
    profiles: [cluster]
    image: postgres:17
    environment: *ledger-keys
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=ingestd]
      interval: 5s

  ftp:
    build:
      context: config
      dockerfile: compose/ftp.Dockerfile
    init: true
    ports:
      - 127.0.0.1:2121:2121
      - 127.0.0.1:30000-30019:30000-30019
    volumes:
      - ftp:/srv/feeds
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/2121"]
      interval: 5s

  s3:
    build:
      context: config/compose
      dockerfile: s3.Dockerfile
    environment: *s3-keys
    ports:
      - 127.0.0.1:9000:9000
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9000"]
      interval: 5s

volumes:
  state:
  ledger:
  ftp:
  s3:
