# A demonstration: ingestd loads the sample orders from an FTP server into s3://lake/orders.
#
#   docker compose up --build
#   curl -T orders_emea_new.csv ftp://127.0.0.1:2121/outbox/
name: ingestd

x-s3-keys: &s3-keys
  MINIO_ROOT_USER: demo
  MINIO_ROOT_PASSWORD: ${S3_SECRET:-demo-secret}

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
  ftp:
  s3:
