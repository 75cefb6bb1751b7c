"""Measures the daemon against its targets, and exits with 1 if it misses one."""

import argparse
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from ageing import ageing
from pages import console
from served import Daemon, judge, put, serve, toml, wait_for
from soak import soak

ROWS = "id,amount\n" + "".join(f"{number},{number}.5\n" for number in range(100))
# The default schedule.
POLL_SECONDS = 60


def add_job(folder: Path, name: str, schedule: str = "1m") -> None:
    source = {"url": f"../in/{name}", "match": r"orders_\d+\.csv", "settle": "0s"}
    put(folder / f"jobs/{name}.toml", toml({"schedule": schedule, "source": source, "sink": {"url": f"../out/{name}"}}))
    put(folder / f"in/{name}/orders_0.csv", ROWS)


def latency(folder: Path) -> bool:
    add_job(folder, "orders", "1h")
    times, dice = [], random.Random(1)
    with serve(folder):
        wait_for("the first load", (folder / "out/orders/part-0000000001.parquet").exists)
        for number in range(1, 101):
            (folder / "next").write_text(f"{ROWS}{number},0.5\n")
            time.sleep(dice.uniform(0, 0.3))
            started = time.monotonic()
            (folder / "next").rename(folder / f"in/orders/orders_{number}.csv")
            wait_for("a load", (folder / f"out/orders/part-{number + 1:010}.parquet").exists, pause=0.001)
            times.append((time.monotonic() - started) * 1000)
    print(f"median of {len(times)}: {statistics.median(times):.0f} ms")
    return judge("slowest", max(times), 500, " ms")


def rest(daemon: Daemon, seconds: float) -> tuple[float, float]:
    """The most memory in MB, and the share of a core in percent."""
    before, started, memory = daemon.cpu_seconds(), time.monotonic(), []
    while time.monotonic() - started < seconds:
        time.sleep(1)
        memory.append(daemon.megabytes())
    print(f"{daemon.status('Threads')} threads, {daemon.descriptors()} descriptors")
    print(f"peak since the start: {daemon.megabytes('VmHWM'):.0f} MB")
    return max(memory), (daemon.cpu_seconds() - before) / (time.monotonic() - started) * 100


def resting(jobs: int, most_memory: float, polls: int, folder: Path) -> bool:
    names = [f"job{number}" for number in range(jobs)]
    for name in names:
        add_job(folder, name)
    started = time.monotonic()
    with serve(folder) as daemon:
        print(f"ready in {time.monotonic() - started:.2f} s")
        for name in names:
            wait_for("the first loads", (folder / f"out/{name}/part-0000000001.parquet").exists)
        print(f"every job has loaded after {time.monotonic() - started:.1f} s")
        time.sleep(15)
        memory, cpu = rest(daemon, polls * POLL_SECONDS)
    return judge("memory", memory, most_memory, " MB") & judge("CPU", cpu, 2, "% of a core")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/service", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("latency", help="from a rename into a local folder to the rows in the sink")
    commands.add_parser("idle", help="the memory of one job with nothing to do")
    commands.add_parser("many", help="the memory and CPU of 1,000 such jobs")
    commands.add_parser("console", help="a step and the pages in Chromium, with 1,000 jobs and 100,000 files")
    commands.add_parser("ageing", help="the cost of loading one file, after 100 deliveries and up to a million")
    soaking = commands.add_parser("soak", help="arriving files, config edits and server restarts")
    soaking.add_argument("--minutes", type=float, default=20)
    soaking.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ingestd-service-") as scratch:
        folder = Path(scratch)
        match arguments.command:
            case "latency":
                passed = latency(folder)
            case "idle":
                passed = resting(1, 50, 1, folder)
            case "many":
                passed = resting(1000, 100, 2, folder)
            case "console":
                passed = console(folder)
            case "ageing":
                passed = ageing(folder)
            case _:
                passed = soak(folder, arguments.minutes, arguments.seed)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
