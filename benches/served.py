"""A running daemon, and what the kernel says of it."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path


def put(path: Path, text: str) -> None:
    """Renames the file into place, as editors and careful senders do."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{path.name}")
    hidden.write_text(text)
    hidden.rename(path)


def toml(keys: Mapping[str, object], above: str = "") -> str:
    lines = (
        toml(value, f"{above}{key}.") if isinstance(value, dict) else f"{above}{key} = {json.dumps(value)}\n"
        for key, value in keys.items()
    )
    return "".join(lines)


def wait_for(what: str, holds: Callable[[], object], seconds: float = 120, pause: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(pause)


def judge(name: str, value: float, most: float, unit: str = "") -> bool:
    print(f"{name}: {value:.4g}{unit} (at most {most:.4g}{unit}){'' if value <= most else ': MISSED'}")
    return value <= most


@dataclass
class Daemon:
    process: subprocess.Popen[bytes]
    log: Path

    def status(self, key: str) -> int:
        if self.process.poll() is not None:
            sys.exit(f"the daemon has ended:\n{self.log.read_text()[-2000:]}")
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))

    def megabytes(self, key: str = "VmRSS") -> float:
        return self.status(key) * 1024 / 1e6

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def serve(folder: Path) -> Iterator[Daemon]:
    """Starts it on the config in `folder`, and waits until it says that it is ready."""
    command = [os.environ["INGESTD"], "serve", str(folder), "--state", str(folder / "state"), "--listen", "127.0.0.1:0"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, (folder / "log").open("w") as log:
        manager.bind(str(folder / "notify"))
        manager.settimeout(60)
        with subprocess.Popen(
            command, stderr=log, env=os.environ | {"NOTIFY_SOCKET": manager.getsockname()}
        ) as process:
            try:
                while b"READY=1" not in manager.recv(4096):
                    pass
                manager.close()
                yield Daemon(process, folder / "log")
            finally:
                process.terminate()
