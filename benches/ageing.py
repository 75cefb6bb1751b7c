"""What loading one file costs a job that has loaded many, with `after = "delete"`."""

import os
import sqlite3
import statistics
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from served import judge, put, toml

AGES = (100, 30_000, 100_000, 1_000_000)
ROWS = "id,amount\n1,2.5\n"
RUNS = 21


def run(folder: Path) -> float:
    """The CPU seconds of one run."""
    command = [os.environ["INGESTD"], "run", "job.toml", "--state", "state"]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"a run has failed in {folder}")
    return usage.ru_utime + usage.ru_stime


def write_job(folder: Path, after: str) -> None:
    source = {"url": "in", "settle": "0s", "after": after}
    put(folder / "job.toml", toml({"source": source, "sink": {"url": "out"}}))


def age(folder: Path, numbers: range) -> None:
    """Really loads the files. Removing a million one by one would take hours, so that is left to this script."""
    write_job(folder, "keep")
    for start in range(numbers.start, numbers.stop, 100_000):
        files = [folder / f"in/old_{number}.csv" for number in range(start, min(start + 100_000, numbers.stop))]
        for file in files:
            file.write_text(f"{ROWS}{file.stem[4:]},0.5\n")
        run(folder)
        for file in files:
            file.unlink()
    # A folder that has been large stays slow to list.
    (folder / "in").rmdir()
    (folder / "in").mkdir()


def ageing(folder: Path) -> bool:
    (folder / "in").mkdir()
    costs, reached = [], 0
    for deliveries in AGES:
        age(folder, range(reached, deliveries))
        reached = deliveries
        write_job(folder, "delete")
        samples = []
        for number in range(RUNS):
            put(folder / f"in/new_{deliveries}_{number}.csv", f"{ROWS}{deliveries},{number}.25\n")
            samples.append(run(folder))
        seconds = statistics.median(samples)
        with closing(sqlite3.connect(folder / "state/ledger.sqlite")) as ledger:
            (count,) = ledger.execute("SELECT count(*) FROM deliveries").fetchone()
        print(f"after {count:,} deliveries: {seconds * 1000:.1f} ms of CPU", flush=True)
        costs.append(seconds)
    return judge("oldest to youngest", costs[-1] / costs[0], 2, " times")
