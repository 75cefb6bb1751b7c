"""Starts or stops the test servers on loopback: servers.py TOOLS STATE_FILE start [NAME...] | stop

The state file tells the tests each server's URL and connection keys.
"""

import base64
import contextlib
import getpass
import hashlib
import hmac
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from email.utils import formatdate
from pathlib import Path

SCRIPTS = Path(__file__).parent
USER = "ingestd"
BUCKET = "ingestd"
AS_ROOT = os.geteuid() == 0


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def start_time(pid: int) -> str | None:
    """Tells a running process from a later one with the same id."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if fields[0] == "Z" else fields[19]
    return None


class Servers:
    def __init__(self, tools: Path, state_file: Path) -> None:
        self.tools = tools
        self.state_file = state_file
        self.folder = Path(tempfile.mkdtemp(prefix="ingestd-servers-"))
        self.folder.chmod(0o711)
        self.password = secrets.token_hex(12)
        self.processes: list[tuple[int, str | None]] = []
        self.servers: dict[str, object] = {}

    def save(self) -> None:
        state = {"folder": str(self.folder), "processes": self.processes, "servers": self.servers}
        self.state_file.parent.mkdir(parents=True, exist_ok=True)
        self.state_file.touch(mode=0o600)
        self.state_file.write_text(json.dumps(state, indent=2))

    def prepare(self, name: str) -> tuple[Path, int]:
        """A server's own folder, with `data` in it, and a free port."""
        home = self.folder / name
        (home / "data").mkdir(parents=True)
        home.chmod(0o700)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return home, probe.getsockname()[1]

    def launch(
        self, home: Path, port: int, *command: str | Path, env: dict[str, str] | None = None, user: str | None = None
    ) -> None:
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                command,
                cwd=home,
                env={"PATH": os.environ["PATH"], "HOME": str(home), "LC_ALL": "C.UTF-8"} | (env or {}),
                user=user,
                group=user and "nogroup",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append((process.pid, start_time(process.pid)))
        self.save()
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return
            time.sleep(0.05)
        sys.exit(f"{home.name} did not start:\n{(home / 'log').read_text()}")

    def publish(self, home: Path, url: str, **keys: str | bool) -> None:
        self.servers[home.name] = {"url": url, "keys": keys, "home": str(home)}
        self.save()

    def vsftpd(self, name: str, tls: str | None = None) -> None:
        home, port = self.prepare(name)
        (home / "passwords").write_text(f"{self.password}\n")
        # Without root's powers vsftpd has only the anonymous account, but it can give that one a password.
        settings = f"""
            listen=YES listen_address=127.0.0.1 listen_port={port} run_as_launching_user=YES
            seccomp_sandbox=NO isolate=NO isolate_network=NO max_per_ip=0 delay_failed_login=0
            anonymous_enable=YES anon_root={home}/data secure_email_list_enable=YES email_password_file={home}/passwords
            write_enable=YES anon_upload_enable=YES anon_mkdir_write_enable=YES anon_other_write_enable=YES
            anon_umask=022 use_localtime=YES lock_upload_files=NO
        """
        keys = {"user": "anonymous", "password": self.password}
        if tls:
            settings += f"""
                ssl_enable=YES allow_anon_ssl=YES force_anon_logins_ssl=YES force_anon_data_ssl=YES
                require_ssl_reuse=YES ssl_ciphers=HIGH rsa_cert_file={home}/cert.pem rsa_private_key_file={home}/key.pem
            """
            keys["ca_file"] = str(make_certificate(home, self_signed=tls == "implicit"))
        env = {"TZ": "Asia/Kolkata"}
        if tls == "implicit":
            # Sessions resume differently before TLS 1.3, so this server stops at 1.2.
            limit = "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nMaxProtocol=TLSv1.2\n"
            (home / "openssl.cnf").write_text(limit)
            env["OPENSSL_CONF"] = str(home / "openssl.cnf")
            settings += " implicit_ssl=YES"
            keys["tls"] = tls
        (home / "vsftpd.conf").write_text("\n".join(settings.split()) + "\n")
        if AS_ROOT:
            run("chown", "-R", "nobody", home)
        command = ("/usr/sbin/vsftpd", home / "vsftpd.conf")
        self.launch(home, port, *command, env=env, user="nobody" if AS_ROOT else None)
        self.publish(home, f"{'ftps' if tls else 'ftp'}://127.0.0.1:{port}", **keys)

    def pyftpdlib(self, style: str) -> None:
        home, port = self.prepare(style)
        arguments = (str(port), home / "data", USER, self.password, style)
        self.launch(home, port, sys.executable, SCRIPTS / "ftp_server.py", *arguments)
        self.publish(home, f"ftp://127.0.0.1:{port}", user=USER, password=self.password)

    def openssh(self) -> None:
        home, port = self.prepare("openssh")
        fingerprint = make_ssh_key(home / "host_key")
        make_ssh_key(home / "host_key_ecdsa", "ecdsa")
        make_ssh_key(home / "user_key")
        make_ssh_key(home / "locked_key", "rsa", self.password)
        (home / "passphrase").write_text(self.password)
        (home / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {home}/host_key
            HostKey {home}/host_key_ecdsa
            AuthorizedKeysFile {home}/user_key.pub {home}/locked_key.pub
            AuthenticationMethods publickey
            StrictModes no
            PidFile none
            MaxStartups 100
            DisableForwarding yes
            ForceCommand internal-sftp -d {home}/data
            Subsystem sftp internal-sftp
        """)
        self.launch(home, port, "/usr/sbin/sshd", "-D", "-e", "-f", home / "sshd_config")
        key = (home / "user_key").read_text()
        self.publish(home, f"sftp://127.0.0.1:{port}/~", user=getpass.getuser(), private_key=key, host_key=fingerprint)

    def asyncssh(self, name: str, *options: str) -> None:
        home, port = self.prepare(name)
        fingerprint = make_ssh_key(home / "host_key")
        arguments = (str(port), home / "data", USER, self.password, home / "host_key")
        self.launch(home, port, sys.executable, SCRIPTS / "sftp_server.py", *arguments, *options)
        self.publish(home, f"sftp://127.0.0.1:{port}", user=USER, password=self.password, host_key=fingerprint)

    def minio(self) -> None:
        home, port = self.prepare("minio")
        (home / "data" / BUCKET).mkdir()
        env = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": self.password}
        env |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
        arguments = ("server", "--quiet", "--address", f"127.0.0.1:{port}", home / "data")
        self.launch(home, port, self.tools / "conda/bin/minio", *arguments, env=env)
        endpoint = f"http://127.0.0.1:{port}"
        send(urllib.request.Request(f"{endpoint}/minio/health/cluster"))
        keys = {"access_key_id": USER, "secret_access_key": self.password}
        self.publish(home, f"s3://{BUCKET}", endpoint=endpoint, region="us-east-1", **keys)

    def gcs(self) -> None:
        home, port = self.prepare("gcs")
        self.launch(home, port, sys.executable, SCRIPTS / "gcs_server.py", str(port), BUCKET)
        account = {"disable_oauth": True, "client_email": "", "private_key": "", "private_key_id": ""}
        self.publish(home, f"gs://{BUCKET}", endpoint=f"http://127.0.0.1:{port}", service_account=json.dumps(account))

    def azurite(self) -> None:
        home, port = self.prepare("azurite")
        key = secrets.token_bytes(32)
        password = base64.b64encode(key).decode()
        command = (self.tools / "conda/bin/node", self.tools / "npm/node_modules/.bin/azurite-blob")
        options = f"--blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --silent --disableTelemetry"
        env = {"AZURITE_ACCOUNTS": f"{USER}:{password}"}
        self.launch(home, port, *command, *options.split(), "--skipApiVersionCheck", env=env)
        endpoint = f"http://127.0.0.1:{port}/{USER}"
        create_container(endpoint, key)
        self.publish(home, f"az://{BUCKET}", endpoint=endpoint, user=USER, password=password)

    def postgres(self) -> None:
        home, port = self.prepare("postgres")
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: float(folder.parent.name))
        make_certificate(home, self_signed=False)
        (home / "password").write_text(self.password)
        user = "nobody" if AS_ROOT else None
        if user:
            run("chown", "-R", user, home)
        create = f"-D data -U {USER} --pwfile password -A scram-sha-256 -E UTF8 --locale C.UTF-8 --no-sync"
        subprocess.run([programs / "initdb", *create.split()], cwd=home, user=user, check=True, capture_output=True)
        settings = f"""
            port={port} listen_addresses=127.0.0.1 unix_socket_directories= max_connections=200
            ssl=on ssl_cert_file={home}/cert.pem ssl_key_file={home}/key.pem
        """
        command = [str(programs / "postgres"), "-D", str(home / "data"), *(f"--{line}" for line in settings.split())]
        self.launch(home, port, *command, user=user)
        while subprocess.run([programs / "pg_isready", "-qh127.0.0.1", f"-p{port}"], check=False).returncode == 1:
            time.sleep(0.05)
        self.publish(home, f"postgres://127.0.0.1:{port}/postgres", user=USER, password=self.password)

    def mysql(self, name: str) -> None:
        """MariaDB allows LOAD DATA LOCAL by default, and MySQL does not."""
        home, port = self.prepare(name)
        make_certificate(home, self_signed=False)
        (home / "init.sql").write_text(f"""
            FLUSH PRIVILEGES;
            CREATE DATABASE {USER};
            CREATE USER {USER}@'%' IDENTIFIED BY '{self.password}';
            GRANT ALL ON *.* TO {USER}@'%' WITH GRANT OPTION;
            DROP USER root@localhost;
        """)
        common = ["--no-defaults", f"--datadir={home}/data", f"--user={getpass.getuser()}", "--skip-name-resolve"]
        settings = f"""
            --port={port} --bind-address=127.0.0.1 --socket={home}/socket --init-file={home}/init.sql
            --ssl-cert={home}/cert.pem --ssl-key={home}/key.pem --skip-log-bin --performance-schema=OFF
        """
        if name == "mariadb":
            program = Path("/usr/sbin/mariadbd")
            run("mariadb-install-db", *common, "--skip-test-db")
        else:
            program = self.tools / "mysql/bin/mysqld"
            run(program, *common, "--initialize-insecure")
            settings += " --mysqlx=OFF"
        self.launch(home, port, program, *common, *settings.split())
        # The greeting comes once the accounts are made.
        with socket.create_connection(("127.0.0.1", port)) as probe:
            probe.recv(1)
        self.publish(home, f"mysql://127.0.0.1:{port}/{USER}", user=USER, password=self.password)

    def apache(self) -> None:
        home, port = self.prepare("apache")
        authority = make_certificate(home, self_signed=False)
        digest = base64.b64encode(hashlib.sha1(self.password.encode()).digest()).decode()
        (home / "passwords").write_text(f"{USER}:{{SHA}}{digest}\n")
        modules = [
            "mpm_event",
            "authz_core",
            "authz_user",
            "authn_core",
            "authn_file",
            "auth_basic",
            "autoindex",
            "dir",
            "ssl",
        ]
        loads = "\n".join(f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in modules)
        (home / "httpd.conf").write_text(f"""{loads}
            Listen 127.0.0.1:{port}
            ServerName 127.0.0.1
            PidFile {home}/pid
            DefaultRuntimeDir {home}
            ErrorLog {home}/errors
            CustomLog {home}/requests "%r %>s"
            DocumentRoot {home}/data
            {"User nobody" if AS_ROOT else ""}
            {"Group nogroup" if AS_ROOT else ""}
            SSLEngine on
            SSLCertificateFile {home}/cert.pem
            SSLCertificateKeyFile {home}/key.pem
            <Directory {home}/data>
                Options Indexes
                IndexOptions FancyIndexing
                AuthType Basic
                AuthName files
                AuthUserFile {home}/passwords
                Require valid-user
            </Directory>
        """)
        home.chmod(0o711)
        self.launch(home, port, "/usr/sbin/apache2", "-DFOREGROUND", "-f", home / "httpd.conf")
        self.publish(home, f"https://127.0.0.1:{port}", user=USER, password=self.password, ca_file=str(authority))

    def dovecot(self) -> None:
        home, port = self.prepare("dovecot")
        authority = make_certificate(home, self_signed=False)
        user = "nobody" if AS_ROOT else getpass.getuser()
        group = run("id", "-gn", user).strip()
        (home / "dovecot.conf").write_text(f"""
            protocols = imap
            listen = 127.0.0.1
            base_dir = {home}/run
            state_dir = {home}/run
            log_path = {home}/events
            default_login_user = {user}
            default_internal_user = {user}
            default_internal_group = {group}
            first_valid_uid = 1
            ssl = required
            ssl_cert = <{home}/cert.pem
            ssl_key = <{home}/key.pem
            auth_mechanisms = plain xoauth2
            auth_failure_delay = 0
            mail_location = maildir:{home}/data/%u
            passdb {{
                driver = static
                args = password={self.password}
            }}
            userdb {{
                driver = static
                args = uid={user} gid={group} home={home}/data/%u
            }}
            service anvil {{
                chroot =
                unix_listener anvil-auth-penalty {{
                    mode = 0
                }}
            }}
            service imap-login {{
                chroot =
                inet_listener imap {{
                    port = 0
                }}
                inet_listener imaps {{
                    port = {port}
                }}
            }}
        """)
        if AS_ROOT:
            run("chown", "-R", user, home)
        command = ("/usr/sbin/dovecot", "-F", "-c", home / "dovecot.conf")
        self.launch(home, port, *command, user=user if AS_ROOT else None)
        self.publish(home, f"imaps://127.0.0.1:{port}", password=self.password, ca_file=str(authority))

    def bigquery(self) -> None:
        home, port = self.prepare("bigquery")
        self.launch(home, port, sys.executable, SCRIPTS / "bigquery_server.py", str(port))
        run("openssl", "genpkey", "-algorithm", "RSA", "-out", home / "key.pem")
        key = (home / "key.pem").read_text()
        account = json.dumps({"client_email": "loader@example.com", "private_key": key, "private_key_id": "1"})
        self.publish(home, "bigquery://project", endpoint=f"http://127.0.0.1:{port}", service_account=account)

    def socks(self) -> None:
        home, port = self.prepare("socks")
        self.launch(home, port, "microsocks", "-i", "127.0.0.1", "-p", str(port), "-u", USER, "-P", self.password)
        self.publish(home, f"socks5://{USER}:{self.password}@127.0.0.1:{port}")

    def tinyproxy(self) -> None:
        home, port = self.prepare("tinyproxy")
        settings = f"Listen 127.0.0.1\nPort {port}\nTimeout 120\nMaxClients 200\nBasicAuth {USER} {self.password}\n"
        (home / "tinyproxy.conf").write_text(settings)
        self.launch(home, port, "tinyproxy", "-d", "-c", home / "tinyproxy.conf")
        self.publish(home, f"http://{USER}:{self.password}@127.0.0.1:{port}")

    def jump(self) -> None:
        home, port = self.prepare("jump")
        fingerprint = make_ssh_key(home / "host_key")
        make_ssh_key(home / "user_key")
        (home / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {home}/host_key
            AuthorizedKeysFile {home}/user_key.pub
            AuthenticationMethods publickey
            StrictModes no
            PidFile none
            MaxStartups 100
            AllowTcpForwarding local
            PermitOpen 127.0.0.1:*
            ForceCommand false
            LogLevel DEBUG1
        """)
        self.launch(home, port, "/usr/sbin/sshd", "-D", "-e", "-f", home / "sshd_config")
        url = f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
        self.publish(home, url, private_key=(home / "user_key").read_text(), host_key=fingerprint)


def make_certificate(home: Path, self_signed: bool) -> Path:
    """Writes cert.pem and key.pem, and returns the file that a client must trust."""
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    server: list[str | Path] = ["-subj", "/CN=server", "-keyout", home / "key.pem", "-out", home / "cert.pem"]
    if self_signed:
        run(*request, *server)
        return home / "cert.pem"
    run(*request, "-subj", "/CN=authority", "-keyout", home / "ca.key", "-out", home / "ca.pem")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    run(*request, *server, *extensions, "-CA", home / "ca.pem", "-CAkey", home / "ca.key")
    return home / "ca.pem"


def make_ssh_key(path: Path, kind: str = "ed25519", passphrase: str = "") -> str:
    """Returns the fingerprint."""
    run("ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-a", "1", "-f", path)
    return run("ssh-keygen", "-l", "-f", f"{path}.pub").split()[1]


def create_container(endpoint: str, key: bytes) -> None:
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
    lines = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
    lines += [f"/{USER}/{USER}/{BUCKET}", "restype:container"]
    signature = base64.b64encode(hmac.digest(key, "\n".join(lines).encode(), "sha256")).decode()
    headers["Authorization"] = f"SharedKey {USER}:{signature}"
    send(urllib.request.Request(f"{endpoint}/{BUCKET}?restype=container", headers=headers, method="PUT"))


def send(request: urllib.request.Request) -> None:
    """Repeats a request while the server is still starting."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(300):
        with contextlib.suppress(OSError), opener.open(request, timeout=10):
            return
        time.sleep(0.1)
    opener.open(request, timeout=10).close()


def start(tools: Path, state_file: Path, names: tuple[str, ...]) -> None:
    servers = Servers(tools, state_file)
    starters: dict[str, Callable[[], None]] = {
        "vsftpd": lambda: servers.vsftpd("vsftpd"),
        "ftps": lambda: servers.vsftpd("ftps", tls="explicit"),
        "ftpsimplicit": lambda: servers.vsftpd("ftpsimplicit", tls="implicit"),
        "mlsd": lambda: servers.pyftpdlib("mlsd"),
        "windows": lambda: servers.pyftpdlib("windows"),
        "openssh": servers.openssh,
        "asyncssh": lambda: servers.asyncssh("asyncssh"),
        "group2048": lambda: servers.asyncssh("group2048", "2048"),
        "group1024": lambda: servers.asyncssh("group1024", "1024"),
        "minio": servers.minio,
        "gcs": servers.gcs,
        "azurite": servers.azurite,
        "postgres": servers.postgres,
        "mariadb": lambda: servers.mysql("mariadb"),
        "mysql": lambda: servers.mysql("mysql"),
        "apache": servers.apache,
        "dovecot": servers.dovecot,
        "bigquery": servers.bigquery,
        "socks": servers.socks,
        "tinyproxy": servers.tinyproxy,
        "jump": servers.jump,
    }
    for name in names or starters:
        starters[name]()


def stop(state_file: Path) -> None:
    if not state_file.exists():
        return
    state = json.loads(state_file.read_text())
    running = [pid for pid, started in state["processes"] if started and start_time(pid) == started]
    for pid in running:
        os.killpg(pid, signal.SIGKILL)
    while any(map(start_time, running)):
        time.sleep(0.05)
    shutil.rmtree(state["folder"], ignore_errors=True)
    state_file.unlink()


def main(tools: str, state_file: str, action: str, *names: str) -> None:
    stop(Path(state_file))
    if action == "start":
        try:
            start(Path(tools), Path(state_file), names)
        except BaseException:
            stop(Path(state_file))
            raise


if __name__ == "__main__":
    main(*sys.argv[1:])
