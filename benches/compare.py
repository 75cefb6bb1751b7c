"""Times ingestd beside its peers, checks that their outputs agree, and prints a table."""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sources import Source, servers, source
from workloads import WORKLOADS, Workload

HERE = Path(__file__).parent
INGESTD = os.environ["INGESTD"]
CACHE = Path(os.environ["BENCH_CACHE"])
DEFAULT_SETTLE_SECONDS = 10
# A run this long varies little, and is not repeated.
LONG_SECONDS = 8
MANY_THREADS = 32


@dataclass
class Result:
    seconds: float
    peak_bytes: int
    output_bytes: int = 0


def measure(command: Sequence[str | Path]) -> tuple[Result, str]:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command[0]} failed")
    return Result(time.perf_counter() - start, usage.ru_maxrss * 1024), printed


def settled(folder: Path) -> Path:
    time.sleep(max(0.0, folder.stat().st_ctime + DEFAULT_SETTLE_SECONDS + 1 - time.time()))
    return folder


def data_set(name: str, scale: float) -> Path:
    folder = CACHE / "data" / f"{name}-x{scale:g}"
    if not folder.exists():
        unfinished = emptied(folder.with_name("unfinished"))
        subprocess.run([sys.executable, HERE / "data.py", name, unfinished, str(scale)], check=True)
        unfinished.rename(folder)
    return settled(folder)


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def write_job(
    folder: Path, keys: dict[str, object], read: str = "", output: str = "parquet", sink: str = ""
) -> list[str | Path]:
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    (folder / "job.toml").write_text(
        "\n".join(["[source]", *lines, "[read]", read, "[[sink]]", "url = 'out'", f"format = '{output}'", sink])
    )
    return [folder / "job.toml", "--state", folder / "state", "--json"]


def run_side(side: str, workload: Workload, reach: Source, scratch: Path) -> Result:
    folder, only_looks = emptied(scratch / side), workload.output in ("preview", "profile")
    emptied(scratch / "run")
    os.sync()
    if side == "ingestd":
        sink = f"partition_by = '{workload.partition_by}'" if workload.partition_by else ""
        if workload.second_output:
            sink += f"\n[[sink]]\nurl = 'second'\nformat = '{workload.second_output}'"
        for name, content in workload.files.items():
            (folder / name).write_text(content())
        job = write_job(folder, reach.keys, workload.read, "parquet" if only_looks else workload.output, sink)
        result, _ = measure([INGESTD, workload.output if only_looks else "run", *job])
    else:
        request = {"peer": side, "read": workload.peers[side], "output": workload.output, "download": reach.download}
        request["partition_by"] = workload.partition_by
        request["out"] = str(folder / f"part-0.{workload.output}")
        result, printed = measure([sys.executable, HERE / "peer.py", json.dumps(request | reach.names)])
        result.seconds = float(printed.split()[-1])
    result.output_bytes = sum(
        part.stat().st_size for part in {*folder.rglob("part-*"), *folder.rglob("*.parquet")} if part.is_file()
    )
    return result


def compare(workload: Workload, reach: Source, scratch: Path, runs: int, alone: bool) -> tuple[str, float | None]:
    """The table's row, and how many times as fast as the fastest peer ingestd is."""
    results: dict[str, list[Result]] = {side: [] for side in ["ingestd", *([] if alone else workload.peers)]}
    # The sides take turns, so that a slow spell of the machine falls on all of them.
    for _ in range(runs):
        for side, done in results.items():
            if not done or done[0].seconds < LONG_SECONDS:
                done.append(run_side(side, workload, reach, scratch))
    best = {side: min(done, key=lambda result: result.seconds) for side, done in results.items()}
    ours = best.pop("ingestd")
    if best and ours.output_bytes:
        outputs = [f"{scratch}/ingestd/out/part-*", *(f"{scratch}/{side}/part-0.{workload.output}" for side in best)]
        kind = workload.output.replace("delta", "parquet")
        if workload.partition_by or workload.output == "delta":
            outputs = [f"{output.removesuffix('/part-*')}/**/[!0]*.parquet" for output in outputs]
        agreed = json.loads(subprocess.check_output([sys.executable, HERE / "agree.py", kind, *outputs]))
        if not all(agreed):
            sys.exit(f"{workload.name}: the outputs differ: {dict(zip(best, agreed, strict=True))}")
    peak = max(result.peak_bytes for result in results["ingestd"])
    times = ", ".join(
        f"{side} {result.seconds:.2f}" for side, result in sorted(best.items(), key=lambda pair: pair[1].seconds)
    )
    fastest = min(best.values(), key=lambda result: result.seconds, default=None)
    ratio = fastest.seconds / ours.seconds if fastest else None
    memory = [peak, *([fastest.peak_bytes] if fastest else [])]
    sizes = [result.output_bytes for result in (ours, fastest) if result and result.output_bytes]
    memory_text, size_text = (
        " / ".join(f"{size / 1e6:.0f}" for size in memory),
        " / ".join(f"{size / 1e6:.1f}" for size in sizes),
    )
    ratio_text = f"**{ratio:.1f}x**" if ratio else ""
    return f"| {workload.title} | {ours.seconds:.2f} | {times} | {ratio_text} | {memory_text} | {size_text} |", ratio


def idle_poll(files: int, scratch: Path) -> str:
    folder = emptied(scratch / "idle")
    inbox = emptied(folder / "in")
    for number in range(files):
        (inbox / f"orders_{number:07}.csv").write_text(f"id\n{number}\n")
    run = [INGESTD, "run", *write_job(folder, {"url": str(settled(inbox))})]
    load, _ = measure(run)
    poll = min((measure(run)[0] for _ in range(3)), key=lambda result: result.seconds)
    find = min(measure(["find", inbox, "-type", "f", "-printf", "%s\n"])[0].seconds for _ in range(3))
    return (
        f"Nothing new among {files:,} loaded files: {poll.seconds:.2f} s and {poll.peak_bytes / 1e6:.0f} MB, "
        f"{poll.seconds / find:.1f} times the {find:.2f} s of `find`. "
        f"Loading them took {load.seconds:.1f} s and {load.peak_bytes / 1e6:.0f} MB."
    )


def one_file(scratch: Path) -> str:
    keys: dict[str, object] = {"url": str(data_set("small-1000", 1)), "match": r"orders_000000\.csv"}
    times = [measure([INGESTD, "run", *write_job(emptied(scratch / "one"), keys)])[0].seconds for _ in range(21)]
    return f"A first `run` of one small file: {statistics.median(times) * 1000:.0f} ms, the median of 21."


def busiest_share(command: Sequence[str | Path]) -> float:
    """Of all the CPU time, that of the thread with the most, when there are more threads than any stage can use."""
    times: dict[str, int] = {}
    environment = os.environ | {"RAYON_NUM_THREADS": str(MANY_THREADS)}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError):
                for thread in Path(f"/proc/{process.pid}/task").iterdir():
                    times[thread.name] = int((thread / "schedstat").read_text().split()[0])
            time.sleep(0.005)
    return max(times.values()) / sum(times.values())


def threads(scale: float, scratch: Path) -> str:
    rows = ["| Work | Busiest thread's share | Most gain over one core |", "|---|--:|--:|"]
    for workload in (
        own for own in WORKLOADS if own.name in ("csv", "jsonl", "small", "parquet", "gzip", "gzips", "group-by")
    ):
        keys: dict[str, object] = {"url": str(data_set(workload.data, scale))}
        jobs = (write_job(emptied(scratch / "one"), keys, workload.read) for _ in range(3))
        share = min(busiest_share([INGESTD, "run", *job]) for job in jobs)
        rows.append(f"| {workload.title} | {share:.0%} | {1 / share:.0f}x |")
    return "\n".join(rows)


def main() -> None:
    names = [workload.name for workload in WORKLOADS] + ["one-file", "idle", "threads"]
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=names, help=f"of {', '.join(names)}; default: all")
    parser.add_argument("--runs", type=int, default=3, help="each side's best of this many counts")
    parser.add_argument("--scale", type=float, default=1, help="times as much data")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no such workload: {', '.join(unknown)}")
    chosen = [workload for workload in WORKLOADS if workload.name in options.names]
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as temporary, contextlib.ExitStack() as stack:
        scratch = Path(temporary)
        print("| Work | ingestd, s | Peers, s | Ratio | Peak MB, ours / fastest peer's | Output MB |")
        print("|---|--:|---|--:|--:|--:|")
        running = stack.enter_context(servers(scratch)) if any(workload.server for workload in chosen) else {}
        ratios = []
        for workload in chosen:
            with source(workload, data_set(workload.data, options.scale), scratch, running) as reach:
                row, ratio = compare(workload, reach, scratch, options.runs, options.alone)
            print(row, flush=True)
            # Over a network, much of a peer's time is that of its download.
            ratios += [ratio] if ratio and not workload.server else []
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"\n{len(ratios)} local rows: the geometric mean is {mean:.1f}x, and the worst {min(ratios):.1f}x.")
        if "one-file" in options.names:
            print("\n" + one_file(scratch), flush=True)
        if "threads" in options.names:
            print("\n" + threads(options.scale, scratch), flush=True)
        if "idle" in options.names:
            print("\n" + idle_poll(int(100_000 * options.scale), scratch))


if __name__ == "__main__":
    main()
