"""Puts a data set where a workload wants it, and says how each side reaches it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from workloads import Workload

HERE = Path(__file__).parent
# ingestd's default.
CONNECTIONS = "4"


@dataclass
class Source:
    # The keys of ingestd's [source], and what a peer's expression can refer to.
    keys: dict[str, Any]
    names: dict[str, Any]
    download: list[str] = field(default_factory=list)


@contextlib.contextmanager
def servers(scratch: Path, *names: str) -> Iterator[dict[str, Any]]:
    state = scratch / "servers.json"
    script, environment = HERE.parent / "scripts/servers", os.environ | {"INGESTD_TEST_SERVERS": str(state)}
    try:
        subprocess.run([script, "start", *names], env=environment, check=True, stdout=subprocess.DEVNULL)
        yield json.loads(state.read_text())["servers"]
    finally:
        subprocess.run([script, "stop"], env=environment, check=True)


def local_names(folder: Path, like: Path) -> dict[str, Any]:
    first = min(like.iterdir())
    return {"folder": str(folder), "path": str(folder / first.name), "files": f"{folder}/*{''.join(first.suffixes)}"}


def rclone(kind: str, **options: object) -> list[str]:
    flags = [f"--{kind}-{name.replace('_', '-')}={value}" for name, value in options.items()]
    return ["rclone", "copy", "--config=", "--quiet", f"--transfers={CONNECTIONS}", *flags]


def on_s3(data: Path, server: dict[str, Any]) -> Source:
    keys, bucket = server["keys"], urlsplit(server["url"]).netloc
    subprocess.run(
        [*rclone("s3", provider="Minio", no_check_bucket=True, **keys), data, f":s3:{bucket}/{data.name}"], check=True
    )
    s3 = {f"aws_{name}": value for name, value in keys.items()} | {"aws_allow_http": "true"}
    key = f"{bucket}/{data.name}/*.csv"
    return Source({"url": f"{server['url']}/{data.name}"} | keys, {"files": f"s3://{key}", "key": key, "s3": s3} | keys)


def in_postgres(data: Path, server: dict[str, Any]) -> Source:
    keys = server["keys"]
    url = server["url"].replace("postgres://", f"postgresql://{keys['user']}:{keys['password']}@")
    columns = """id bigint, customer bigint, placed timestamp, due date, country text, sku text, quantity bigint,
        price float8, discount float8, paid boolean, note text"""
    fill = [f"CREATE UNLOGGED TABLE orders ({columns})", "COPY orders FROM STDIN (FORMAT csv, HEADER)", "VACUUM orders"]
    with min(data.iterdir()).open("rb") as rows:
        subprocess.run(["psql", "--quiet", *(f"--command={step}" for step in fill), url], stdin=rows, check=True)
    # No side spends time on TLS.
    plain = "?sslmode=disable"
    return Source({"url": server["url"] + plain, "table": "orders"} | keys, {"url": url + plain})


@contextlib.contextmanager
def source(workload: Workload, data: Path, scratch: Path, running: dict[str, Any]) -> Iterator[Source]:
    if not workload.server:
        yield Source({"url": str(data)}, local_names(data, data))
        return
    server = running[workload.server]
    if workload.server in ("minio", "postgres"):
        yield on_s3(data, server) if workload.server == "minio" else in_postgres(data, server)
        return
    shutil.copytree(data, Path(server["home"]) / "data" / data.name, dirs_exist_ok=True)
    url, keys = urlsplit(server["url"]), server["keys"]
    with contextlib.ExitStack() as stack:
        port = str(url.port)
        if workload.delay_ms:
            command = [sys.executable, str(HERE / "delay.py"), port, str(workload.delay_ms), url.scheme]
            proxy = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(proxy.kill)
            port = proxy.stdout.readline().strip() if proxy.stdout else port
        login: dict[str, object] = {"key_file": Path(server["home"]) / "user_key", "disable_hashcheck": True}
        if url.scheme == "ftp":
            login = {"pass": subprocess.check_output(["rclone", "obscure", keys["password"]], text=True).strip()}
        fetch = rclone(url.scheme, host="127.0.0.1", port=port, user=keys["user"], **login)
        download = scratch / "run" / "download"
        # The peers do not wait for files to settle, so neither does ingestd.
        ours = {"url": f"{url.scheme}://127.0.0.1:{port}{url.path}/{data.name}", "settle": "0s"} | keys
        yield Source(ours, local_names(download, data), [*fetch, f":{url.scheme}:{data.name}", str(download)])
