"""Measures several nodes on one PostgreSQL ledger. They all run on this machine."""

import argparse
import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow.parquet
from served import put, toml, wait_for

HERE = Path(__file__).parent
INGESTD = os.environ["INGESTD"]
ROWS = 20
LEAST_SPEED_UP = 2.5

Server = dict[str, Any]


@contextlib.contextmanager
def servers(scratch: Path) -> Iterator[dict[str, Server]]:
    state = scratch / "servers.json"
    script, environment = HERE.parent / "scripts/servers", os.environ | {"INGESTD_TEST_SERVERS": str(state)}
    try:
        subprocess.run([script, "start", "postgres", "vsftpd"], env=environment, check=True, stdout=subprocess.DEVNULL)
        yield json.loads(state.read_text())["servers"]
    finally:
        subprocess.run([script, "stop"], env=environment, check=True)


@contextlib.contextmanager
def delayed(server: Server, milliseconds: int) -> Iterator[Server]:
    url = urlsplit(server["url"])
    if not milliseconds:
        yield server
        return
    command = [sys.executable, str(HERE / "delay.py"), str(url.port), str(milliseconds), url.scheme]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            port = proxy.stdout.readline().strip() if proxy.stdout else ""
            yield server | {"url": server["url"].replace(f":{url.port}", f":{port}")}
        finally:
            proxy.kill()


@dataclass
class Config:
    """A config folder with a fresh ledger: on the server, or else in SQLite."""

    folder: Path
    server: Server | None

    def __post_init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=self.folder))
        self.forget()

    def forget(self) -> None:
        self.schema = f"bench_{secrets.token_hex(6)}"
        shared = self.server and {"url": self.server["url"], "schema": self.schema} | self.server["keys"]
        put(self.folder / "ingestd.toml", toml({"state": shared or self.schema}))

    def add_job(self, name: str, source: Server, schedule: str = "24h", dated: str = "") -> None:
        job = {"schedule": schedule, "source": {"settle": "0s"} | source, "sink": {"url": f"../out/{name}{dated}"}}
        put(self.folder / f"jobs/{name}.toml", toml(job))

    def start(self, node: int, *arguments: str) -> subprocess.Popen[bytes]:
        with (self.folder / f"{node}.log").open("a") as log:
            environment = os.environ | {"XDG_STATE_HOME": str(self.folder / f"node{node}")}
            return subprocess.Popen([INGESTD, *arguments], cwd=self.folder, env=environment, stdout=log, stderr=log)

    def timed(self, *commands: list[str]) -> float:
        """Runs each on a node of its own."""
        started = time.monotonic()
        nodes = [self.start(node, *command) for node, command in enumerate(commands)]
        if any([node.wait() for node in nodes]):
            sys.exit("".join(log.read_text()[-1000:] for log in self.folder.glob("*.log")))
        return time.monotonic() - started

    @contextlib.contextmanager
    def daemons(self, count: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for node in range(count):
                daemon = stack.enter_context(self.start(node, "serve", ".", "--listen", "127.0.0.1:0"))
                stack.callback(daemon.terminate)
            yield

    def sql(self, query: str) -> str:
        if not self.server:
            sys.exit("this ledger is not shared")
        keys = self.server["keys"]
        command = ["psql", "-XAtq", "-U", keys["user"], self.server["url"], "-c", query]
        environment = os.environ | {"PGPASSWORD": keys["password"], "PGOPTIONS": f"-c search_path={self.schema}"}
        return subprocess.check_output(command, env=environment, text=True).strip()


def deliver(folder: Path, names: list[str], first: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names, first):
        rows = "".join(f"{number * ROWS + row},{row}.5\n" for row in range(ROWS))
        (folder / f"{name}.csv").write_text(f"id,amount\n{rows}")


def load_backlog(config: Config, inbox: Path, names: list[str], nodes: int) -> float:
    """From the daemons' start to the last commit. The first file loads beforehand, as a first load is not shared."""
    deliver(inbox, names[:1], 0)
    config.timed(["run", "jobs/orders.toml"])
    deliver(inbox, names[1:], 1)
    out, counts = config.folder / "out/orders", dict[Path, int]()
    records = next(out.glob("_loads*"))

    def is_loaded() -> bool:
        while (record := records / f"{len(counts) + 1:010}.json").exists():
            counts[record] = len(json.loads(record.read_text())["added"])
        return sum(counts.values()) >= len(names)

    started = time.monotonic()
    with config.daemons(nodes):
        wait_for("the loads", is_loaded, seconds=1800)
        seconds = time.monotonic() - started
    ids = [row for part in out.rglob("*.parquet") for row in pyarrow.parquet.read_table(part)["id"].to_pylist()]
    if sorted(ids) != list(range(len(names) * ROWS)):
        sys.exit("the sink does not have every row once")
    return seconds


def speed_up(scratch: Path, running: dict[str, Server], files: int, delay: int) -> bool:
    times = []
    for label, ledger, nodes in [("SQLite", None, 1), *(("PostgreSQL", running["postgres"], n) for n in (1, 2, 3))]:
        config = Config(scratch, ledger)
        with delayed(running["vsftpd"], delay) as ftp:
            config.add_job("orders", {"url": f"{ftp['url']}/{config.schema}"} | ftp["keys"])
            inbox = Path(ftp["home"]) / "data" / config.schema
            times.append(load_backlog(config, inbox, [f"{number:06}" for number in range(files + 1)], nodes))
        print(f"{nodes} on {label}: {times[-1]:.1f} s, {times[0] / times[-1]:.2f}x", flush=True)
    ratio = min(times[:2]) / times[-1]
    print(f"three nodes against the faster single one: {ratio:.2f}x (at least {LEAST_SPEED_UP}x)")
    return ratio >= LEAST_SPEED_UP


def commits(scratch: Path, server: Server, loads: int) -> None:
    # A folder for each hour makes each file a load of its own.
    first = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=loads + 1)
    names = [f"{first + timedelta(hours=hour):%Y%m%d%H}" for hour in range(loads + 1)]
    source = {
        "url": "../in",
        "match": r"${date:yyyyMMddHH}\.csv",
        "start": first.isoformat(),
        "lookback": f"{loads + 48}h",
    }
    for nodes in (1, 3):
        config = Config(scratch, server)
        config.add_job("orders", source, dated="/${date:yyyyMMddHH}")
        seconds = load_backlog(config, config.folder / "in", names, nodes)
        print(f"whole loads into one sink, {nodes} nodes: {loads / seconds:.0f} a second", flush=True)

    # A ledger that is rebuilt from the sinks does nothing but commit their loads.
    for copy in "abc":
        shutil.copytree(config.folder / "out/orders", config.folder / "out" / copy)
        config.add_job(copy, source, dated="/${date:yyyyMMddHH}")
    for jobs in ("a", "abc"):
        config.forget()
        config.timed(["versions", "jobs/a.toml"])
        seconds = config.timed(*(["run", f"jobs/{job}.toml"] for job in jobs))
        print(f"ledger commits, {len(jobs)} writers: {len(jobs) * loads / seconds:.0f} a second", flush=True)

    config = Config(scratch, server)
    (config.folder / "in").mkdir()
    for job in range(60):
        config.add_job(f"job{job}", {"url": "../in"}, schedule="10ms")
    config.timed(["run", "jobs"])
    config.sql("""CREATE SEQUENCE polled;
        CREATE FUNCTION polled() RETURNS trigger LANGUAGE plpgsql
            AS $$BEGIN PERFORM nextval('polled'); RETURN NEW; END$$;
        CREATE TRIGGER polled AFTER UPDATE ON jobs FOR EACH ROW EXECUTE FUNCTION polled()""")
    started = time.monotonic()
    with config.daemons(3):
        time.sleep(10)
        rate = int(config.sql("SELECT last_value FROM polled")) / (time.monotonic() - started)
    print(f"idle polls of 60 jobs, 3 nodes: {rate:.0f} a second")


def idle_poll(scratch: Path, server: Server, files: int) -> None:
    deliver(scratch / "in", [f"{number:07}" for number in range(files)], 0)
    for label, ledger in [("SQLite", None), ("PostgreSQL", server)]:
        config, run = Config(scratch, ledger), ["run", "jobs/orders.toml"]
        config.add_job("orders", {"url": str(scratch / "in")})
        first, polls = config.timed(run), [config.timed(run) for _ in range(7)]
        config.forget()
        print(f"{label}: load {first:.2f} s, best idle poll {min(polls):.3f} s, rebuild {config.timed(run):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/cluster", description=__doc__)
    parser.add_argument("--ledger-delay", type=int, default=0, metavar="MS", help="a round trip to PostgreSQL")
    commands = parser.add_subparsers(dest="command", required=True)
    sharing = commands.add_parser("speed-up", help="one job on a distant FTP server, with one to three nodes")
    sharing.add_argument("--files", type=int, default=3000)
    sharing.add_argument("--delay", type=int, default=50, metavar="MS", help="a round trip to the FTP server")
    commands.add_parser("commits", help="loads and polls a second").add_argument("--loads", type=int, default=1000)
    polling = commands.add_parser("idle-poll", help="a poll that finds nothing new, on both kinds of ledger")
    polling.add_argument("--files", type=int, default=100_000)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="ingestd-cluster-") as scratch,
        servers(Path(scratch)) as running,
        delayed(running["postgres"], arguments.ledger_delay) as postgres,
    ):
        match arguments.command:
            case "speed-up":
                passed = speed_up(Path(scratch), running | {"postgres": postgres}, arguments.files, arguments.delay)
                sys.exit(0 if passed else 1)
            case "commits":
                commits(Path(scratch), postgres, arguments.loads)
            case _:
                idle_poll(Path(scratch), postgres, arguments.files)


if __name__ == "__main__":
    main()
