"""What a Delta table costs as it ages: a merge beside `deltalake`, and a long trickle of small loads."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from compare import CACHE, INGESTD, measure
from data import orders
from deltalake import DeltaTable, write_deltalake
from pyarrow import csv
from served import judge, put, toml

MERGE_TARGET = 1.5
MOST_LIVE_FILES = 200


def command(folder: Path) -> list[str | Path]:
    return [INGESTD, "run", folder / "job.toml", "--state", folder / "state", "--json"]


def load(folder: Path) -> float:
    return measure(command(folder))[0].seconds


def watched_load(folder: Path) -> tuple[float, int]:
    """The seconds and the peak bytes of one run. Its resource usage would count this process's memory too."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command(folder), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(found[1]) * 1024 if found else peak
            time.sleep(0.005)
    if process.returncode:
        sys.exit("the merge failed")
    return time.perf_counter() - start, peak


def write_job(folder: Path, sink: dict[str, object]) -> None:
    (folder / "in").mkdir(parents=True)
    source = {"url": "in", "settle": "0s"}
    put(folder / "job.toml", toml({"source": source, "sink": {"url": "out", "format": "delta"} | sink}))


def checksum(table: Path) -> object:
    values = "id, customer, placed, due, country, sku, quantity, price, discount, paid, note"
    return duckdb.execute(
        f"SELECT count(*), sum(hash({values})) FROM read_parquet(?)", [DeltaTable(table).file_uris()]
    ).fetchall()


def peer_merges(table: Path, file: Path) -> float:
    start = time.perf_counter()
    merger = DeltaTable(table).merge(csv.read_csv(file), "t.id = s.id", source_alias="s", target_alias="t")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()
    return time.perf_counter() - start


def merge(folder: Path, rows: int, runs: int) -> bool:
    write_job(folder, {"mode": "merge", "key": "id"})
    # A tenth of each change is new rows. The others change all over the table, or among its newest rows.
    step = rows // 100
    shapes = {"Keys from all over the table": rows // (step * 9 // 10), "Keys among the newest rows": 1}
    duckdb.sql(f"COPY ({orders(rows)}) TO '{folder}/in/0.csv'")
    write_deltalake(folder / "peer", csv.open_csv(folder / "in/0.csv"))
    load(folder)
    print(f"| {step:,} rows into {rows:,} | ingestd, s | deltalake, s | Ratio | Peak MB |\n|---|--:|--:|--:|--:|")
    number, is_met = 0, True
    for title, stride in shapes.items():
        ours, theirs = [], []
        for _ in range(runs):
            number += 1
            file, place = folder / f"in/{number}.csv", "(id - 1000000)"
            # Other keys each time, since those of the last merge now share a small file.
            shift = number if stride > 1 else (number - runs - 1) * step
            new, old = f"{rows + number * step} + {place}", f"{rows - 1} - {place} * {stride} - {shift}"
            key = f"1000000 + CASE WHEN {place} < {step * 9 // 10} THEN {old} ELSE {new} END"
            change = f"SELECT * REPLACE ({key} AS id, quantity + {number} AS quantity) FROM ({orders(step)})"
            duckdb.sql(f"COPY ({change}) TO '{file}'")
            ours.append(watched_load(folder))
            theirs.append(peer_merges(folder / "peer", file))
        if checksum(folder / "out") != checksum(folder / "peer"):
            sys.exit("the tables differ")
        (own, peak), other = min(ours), min(theirs)
        print(f"| {title} | {own:.2f} | {other:.2f} | **{other / own:.1f}x** | {peak / 1e6:.0f} |", flush=True)
        is_met &= other / own >= MERGE_TARGET
    return is_met


def trickle(folder: Path, loads: int) -> bool:
    write_job(folder, {})
    out, sizes, most_live = folder / "out", [0], 0
    print("| Loads | Live files | Log and records, MB | Median load, ms |\n|--:|--:|--:|--:|")
    for quarter in range(4):
        times = []
        for number in range(quarter * loads // 4, (quarter + 1) * loads // 4):
            file = folder / f"in/{number}.csv"
            file.write_text("id,amount\n" + "".join(f"{number * 10 + row},{row}.5\n" for row in range(10)))
            times.append(load(folder))
            file.unlink()
            if number % 97 == 0:
                most_live = max(most_live, len(DeltaTable(out).file_uris()))
        sizes.append(sum(file.stat().st_size for file in out.glob("_*/*")))
        live, median = DeltaTable(out).file_uris(), statistics.median(times) * 1000
        print(f"| {number + 1:,} | {len(live)} | {sizes[-1] / 1e6:.1f} | {median:.0f} |", flush=True)
    if (
        duckdb.execute("SELECT count(*), count(DISTINCT id) FROM read_parquet(?)", [live]).fetchone()
        != (loads * 10,) * 2
    ):
        sys.exit("the table has other rows than were loaded")
    growth = (sizes[4] - sizes[2]) / sizes[2]
    return judge("live files", most_live, MOST_LIVE_FILES) & judge("second half to first", growth, 1.1, " times")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run years", description=__doc__)
    parser.add_argument("--only", choices=["merge", "trickle"])
    parser.add_argument("--runs", type=int, default=3, help="each side's best of this many merges counts")
    parser.add_argument("--scale", type=float, default=1, help="times 10 million rows, and 20,000 loads")
    options, met = parser.parse_args(), []
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        if options.only != "trickle":
            met.append(merge(Path(scratch, "merge"), int(1e7 * options.scale), options.runs))
        if options.only != "merge":
            met.append(trickle(Path(scratch, "trickle"), int(20_000 * options.scale)))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
