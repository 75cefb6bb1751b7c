FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends vsftpd \
    && rm -rf /var/lib/apt/lists/*
# vsftpd reads only a config file that belongs to the user it runs as.
COPY --chown=nobody compose/vsftpd.conf /etc/vsftpd.conf
COPY --chown=nobody samples/ /srv/feeds/outbox/
USER nobody
CMD ["/usr/sbin/vsftpd", "/etc/vsftpd.conf"]
