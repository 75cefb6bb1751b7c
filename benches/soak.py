"""Files arrive while the config is edited and real servers are killed and started again."""

import collections
import os
import random
import signal
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet
import servers
from served import Daemon, judge, put, serve, toml, wait_for

RECIPES = ["trim :note\n", "uppercase :note\n", "lowercase :note\ntrim :note\n"]
FILE_PAUSE, EDIT_PAUSE, RESTART_PAUSE, LONGEST_OUTAGE = 0.25, 5, 30, 15


class RestartableServers(servers.Servers):
    def __init__(self, tools: Path, state_file: Path) -> None:
        super().__init__(tools, state_file)
        self.again: dict[str, Callable[[], None]] = {}
        self.ids: dict[str, int] = {}

    def launch(
        self, home: Path, port: int, *command: str | Path, env: dict[str, str] | None = None, user: str | None = None
    ) -> None:
        super().launch(home, port, *command, env=env, user=user)
        self.again[home.name] = partial(self.launch, home, port, *command, env=env, user=user)
        self.ids[home.name] = self.processes[-1][0]

    def kill(self, name: str) -> None:
        os.killpg(self.ids[name], signal.SIGKILL)

    def endpoint(self, name: str, folder: str) -> dict[str, Any]:
        server: Any = self.servers[name]
        return {"url": f"{server['url']}/{folder}", **server["keys"]}


class Soak:
    def __init__(self, folder: Path, running: RestartableServers, seed: int) -> None:
        self.folder, self.running, self.dice = folder, running, random.Random(seed)
        self.inboxes = {
            "local": folder / "in/local",
            "ftp": running.folder / "vsftpd/data/in",
            "sftp": running.folder / "openssh/data/in",
            "s3": folder / "in/s3",
        }
        for inbox in self.inboxes.values():
            inbox.mkdir(parents=True)
            inbox.chmod(0o777)
        takes = {"match": r"[^.].*\.csv", "settle": "0s"}
        sources: dict[str, dict[str, Any]] = {
            "local": {"url": "../in/local", "after": "delete"},
            "ftp": running.endpoint("vsftpd", "in") | {"after": {"move": "done"}},
            "sftp": running.endpoint("openssh", "in") | {"after": "delete"},
            "s3": running.endpoint("minio", "relay"),
        }
        self.jobs: dict[str, dict[str, object]] = {
            name: {
                "source": source | takes,
                "transform": {"recipe_file": "../recipe"},
                "sink": {"url": f"../out/{name}"},
            }
            for name, source in sources.items()
        }
        # These rows pass through MinIO, which so serves as a sink and as a source.
        relay = running.endpoint("minio", "relay") | {"format": "csv"}
        self.jobs["relay"] = {"source": {"url": "../in/s3", "after": "delete"} | takes, "sink": relay}
        self.sent = dict.fromkeys(self.inboxes, 0)
        self.counts = collections.Counter[str]()
        self.edit_settings()
        self.edit_recipe()
        self.edit_jobs()

    def deliver(self) -> None:
        name = self.dice.choice(list(self.inboxes))
        first = self.sent[name]
        self.sent[name] += 20_000 if self.dice.random() < 0.01 else self.dice.randint(1, 200)
        rows = "".join(f"{number}, Note {number % 97} \n" for number in range(first, self.sent[name]))
        put(self.inboxes[name] / f"{first:010}.csv", f"id,note\n{rows}")

    def edit_settings(self) -> None:
        put(self.folder / "ingestd.toml", toml({"limits": {"max_runs": self.dice.randint(3, 8), "max_backoff": "5s"}}))

    def edit_recipe(self) -> None:
        put(self.folder / "recipe", self.dice.choice(RECIPES))

    def edit_jobs(self) -> None:
        for name, job in self.jobs.items():
            schedule = self.dice.choice(["1s", "2s", "*/2 * * * * *"])
            put(self.folder / f"jobs/{name}.toml", toml({"schedule": schedule} | job))

    def edit(self, daemon: Daemon) -> None:
        job = self.folder / f"jobs/{self.dice.choice(list(self.jobs))}.toml"
        edits: list[Callable[[], object]] = [
            self.edit_settings,
            self.edit_recipe,
            self.edit_jobs,
            self.edit_jobs,
            lambda: job.write_text("[source\n"),
            lambda: job.unlink(missing_ok=True),
            lambda: put(self.folder / "recipe", "no-such-directive\n"),
            lambda: daemon.process.send_signal(signal.SIGHUP),
        ]
        self.dice.choice(edits)()

    def run(self, daemon: Daemon, seconds: float) -> list[tuple[float, int]]:
        """Gives the memory and the descriptors, a few times a second."""
        started, samples = time.monotonic(), []
        next_edit, next_restart, down = 0.0, float(RESTART_PAUSE), ""
        while (now := time.monotonic() - started) < seconds or down:
            self.deliver()
            self.counts["files"] += 1
            if now >= next_edit:
                self.edit(daemon)
                self.counts["edits"] += 1
                next_edit = now + EDIT_PAUSE
            if now >= next_restart and down:
                self.running.again[down]()
                self.counts["server restarts"] += 1
                down, next_restart = "", now + RESTART_PAUSE
            elif now >= next_restart:
                down, next_restart = (
                    self.dice.choice(list(self.running.ids)),
                    now + self.dice.uniform(1, LONGEST_OUTAGE),
                )
                self.running.kill(down)
            time.sleep(FILE_PAUSE)
            # The kernel drops and reads the program's own pages as it sees fit, which would hide a creep.
            samples.append((daemon.megabytes("RssAnon"), daemon.descriptors()))
        self.edit_recipe()
        self.edit_jobs()
        return samples

    def outputs(self, name: str) -> list[Path]:
        return list((self.folder / "out" / name).glob("*.parquet"))

    def has_all_rows(self) -> bool:
        loaded = {
            name: sum(pyarrow.parquet.read_metadata(file).num_rows for file in self.outputs(name)) for name in self.sent
        }
        return all(loaded[name] >= sent for name, sent in self.sent.items())

    def wrong_rows(self) -> int:
        """Those that are missing, and the extra copies of others."""
        wrong = 0
        for name, sent in self.sent.items():
            copies = collections.Counter(dict.fromkeys(range(sent), -1))
            for file in self.outputs(name):
                copies.update(pyarrow.parquet.read_table(file, columns=["id"])["id"].to_pylist())
            wrong += sum(map(abs, copies.values()))
        return wrong


def soak(folder: Path, minutes: float, seed: int) -> bool:
    running = RestartableServers(Path(os.environ["TOOLS"]), folder / "servers.json")
    try:
        running.vsftpd("vsftpd")
        running.openssh()
        running.minio()
        test = Soak(folder, running, seed)
        with serve(folder) as daemon:
            samples = test.run(daemon, minutes * 60)
            try:
                wait_for("the last rows", test.has_all_rows, pause=2)
            except SystemExit:
                print(daemon.log.read_text()[-5000:])
            # A second copy of a row would come with a later poll.
            time.sleep(10)
    finally:
        servers.stop(running.state_file)
    print(
        f"seed {seed}:", *(f"{count} {what}," for what, count in test.counts.items()), sum(test.sent.values()), "rows"
    )
    quarters = [samples[len(samples) * part // 4 : len(samples) * (part + 1) // 4] for part in range(4)]
    memory, descriptors = ([statistics.median(sample[at] for sample in part) for part in quarters] for at in (0, 1))
    print("median MB by quarter:", *(f"{size:.1f}" for size in memory))
    print("median descriptors by quarter:", *descriptors)
    # The first quarter is the warm-up.
    checks = [
        judge("memory in the last quarter", memory[3], memory[1] * 1.1, " MB"),
        judge("descriptors in the last quarter", descriptors[3], descriptors[1] + 3),
        judge("rows missing or doubled", test.wrong_rows(), 0),
        judge("exit code after SIGTERM", abs(daemon.process.returncode), 0),
    ]
    return all(checks)
