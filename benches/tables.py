"""Times one large CSV into a new table, beside each database's own loader, and checks that the rows agree."""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from compare import CACHE, INGESTD, Result, data_set, emptied, measure
from sources import servers

COLUMNS = "id, customer, placed, due, country, sku, quantity, price, discount, paid, note"


@dataclass
class Peer:
    title: str
    target: float
    # The client's command line, up to the statement.
    client: list[str]
    # An empty table `peer` with the types of `ours`.
    create: str
    load: str
    checksum: str
    # Leaves the server nothing to write out from the run before.
    rest: str

    def run(self, sql: str) -> tuple[Result, str]:
        return measure([*self.client, sql])


def postgres(server: dict[str, Any], file: Path) -> Peer:
    os.environ["PGPASSWORD"] = server["keys"]["password"]
    return Peer(
        "PostgreSQL, `\\copy`",
        1.5,
        ["psql", "-XqAt", f"{server['url']}?sslmode=disable", "-U", server["keys"]["user"], "-c"],
        f"CREATE TABLE peer AS SELECT {COLUMNS} FROM ours LIMIT 0",
        f"\\copy peer FROM '{file}' CSV HEADER",
        f"SELECT count(*), sum(hashtext(ROW({COLUMNS})::text)) FROM ",
        "CHECKPOINT",
    )


def mariadb(server: dict[str, Any], file: Path) -> Peer:
    os.environ["MYSQL_PWD"] = server["keys"]["password"]
    url = urlsplit(server["url"])
    reach = f"--no-defaults --skip-ssl --local-infile -N -h{url.hostname} -P{url.port} -u{server['keys']['user']}"
    fields = COLUMNS.replace("discount, paid", "@discount, @paid")
    return Peer(
        "MariaDB, `LOAD DATA LOCAL`",
        0.8,
        ["mariadb", *reach.split(), url.path[1:], "-e"],
        "CREATE TABLE peer LIKE ours; ALTER TABLE peer DROP _delivery",
        f"""LOAD DATA LOCAL INFILE '{file}' INTO TABLE peer CHARACTER SET utf8mb4
            FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' IGNORE 1 LINES ({fields})
            SET discount = NULLIF(@discount, ''), paid = @paid = 'true'""",
        f"SELECT count(*), sum(crc32(concat_ws('|', {COLUMNS}))) FROM ",
        "DO 0",
    )


PEERS = {"postgres": postgres, "mariadb": mariadb}


def compare(name: str, source: Path, scratch: Path, runs: int) -> bool:
    with servers(scratch, name) as running:
        server = running[name]
        peer = PEERS[name](server, source / "orders.csv")
        sink = [f"{key} = {json.dumps(value)}" for key, value in ({"url": server["url"]} | server["keys"]).items()]
        job = scratch / "job.toml"
        job.write_text("\n".join(["[source]", f"url = '{source}'", "[sink]", *sink, "table = 'ours'"]))
        ours, theirs, checksums = [], [], set()
        for _ in range(runs):
            peer.run(peer.rest)
            os.sync()
            ours.append(measure([INGESTD, "run", job, "--state", emptied(scratch / "state"), "--json"])[0])
            checksums.add(peer.run(peer.checksum + "ours")[1])
            for sql in (peer.create, "DROP TABLE ours", peer.rest):
                peer.run(sql)
            os.sync()
            theirs.append(peer.run(peer.load)[0])
            checksums.add(peer.run(peer.checksum + "peer")[1])
            peer.run("DROP TABLE peer")
    if len(checksums) != 1:
        sys.exit(f"{name}: the tables differ: {checksums}")
    own, other = (min(result.seconds for result in results) for results in (ours, theirs))
    peak = max(result.peak_bytes for result in ours) / 1e6
    print(f"| {peer.title} | {own:.2f} | {other:.2f} | **{other / own:.2f}x** | {peer.target}x | {peak:.0f} |")
    return other / own >= peer.target


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run tables", description=__doc__)
    parser.add_argument("--only", choices=list(PEERS))
    parser.add_argument("--runs", type=int, default=3, help="each side's best of this many counts")
    parser.add_argument("--scale", type=float, default=1, help="times 400 MB")
    options = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    source = data_set("orders", options.scale)
    print("| Database and its loader | ingestd, s | Loader, s | Ratio | Target | Peak MB |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        met = [compare(name, source, Path(scratch), options.runs) for name in PEERS if options.only in (None, name)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
