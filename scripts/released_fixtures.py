"""Writes a small sample of all that a release stores: released_fixtures.py BINARY FOLDER

Run it once for each release that changes a stored format, with the test servers up. The tests in
`tests/it/delivery/released.rs` open the result with the current build.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

SOURCE = '[source]\nurl = "in"\nid = "feed"\nsettle = "0s"\n'
REPLACING = SOURCE + 'on_change = "replace"\nkeep_versions = 1\n'
LOCAL_JOBS = {
    "folder": REPLACING + '[sink]\nurl = "out/folder"\n',
    "partitioned": REPLACING + '[sink]\nurl = "out/partitioned"\nformat = "csv"\npartition_by = "region"\n',
    "recipe": REPLACING + '[transform]\nrecipe = "uppercase :region"\n[sink]\nurl = "out/recipe"\nformat = "jsonl"\n',
    "delta": REPLACING + '[sink]\nurl = "out/delta"\nformat = "delta"\n',
    "table": REPLACING + '[sink]\nurl = "sqlite:sink.db"\ntable = "appended"\n',
    "merge": REPLACING + '[sink]\nurl = "sqlite:sink.db"\ntable = "merged"\nmode = "merge"\nkey = "id"\n',
    "snapshot": SOURCE + 'match = "[a-e].csv"\n[sink]\nurl = "out/snapshot"\nmode = "snapshot"\n',
}


def deliver(root: Path, name: str, *ids: str, end: str = "") -> None:
    """The 25th proves that the day comes first."""
    rows = [f"{id},25/01/2026,{('north', 'south')[index % 2]}\n" for index, id in enumerate(ids)]
    (root / "in").mkdir(exist_ok=True)
    (root / "in" / name).write_text("id,day,region\n" + "".join(rows) + end)


def play(binary: str, root: Path, jobs: dict[str, str], flags: list[str]) -> None:
    """Leaves loaded, replaced, unloaded, skipped and held files, and a held copy that has been overwritten."""

    def each(verb: str, *files: str, codes: tuple[int, ...] = (0,)) -> None:
        for job in jobs if verb == "run" else sorted(set(jobs) - {"snapshot"}):
            command = [binary, verb, f"{job}.toml", *files, *flags]
            env = os.environ | {"XDG_STATE_HOME": str(root / "node")}
            done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True, check=False)
            if done.returncode not in codes:
                sys.exit(f"{command}: {done.stderr}")

    for job, text in jobs.items():
        (root / f"{job}.toml").write_text(text)
    for name in "abcd":
        deliver(root, f"{name}.csv", f"{name}1", f"{name}2")
    each("run")
    deliver(root, "b.csv", "b3", "b4")
    deliver(root, "y.csv", "y1", end="too,many,fields,here\n")
    deliver(root, "z.csv", "z1", end="too,many,fields,here\n")
    each("run", codes=(0, 1))
    each("skip", "y.csv")
    each("unload", "d.csv")
    each("run", codes=(0, 1))
    deliver(root, "z.csv", "z2", end="too,many,fields,here\n")
    each("run", codes=(0, 1))


def keep(root: Path, folder: Path, placeholders: dict[str, str]) -> None:
    """What differs from one machine to the next is in the job files and the dumps alone."""
    for file in [*root.glob("*.toml"), *root.glob("*.sql")]:
        text = file.read_text()
        for value, name in placeholders.items():
            text = text.replace(value, f"@{name}@")
        file.write_text(text)
    shutil.copytree(root, folder, ignore=shutil.ignore_patterns("work", "node", "ledger.sqlite*", "sink.db-*"))


def on_sqlite(binary: str, root: Path, folder: Path) -> None:
    play(binary, root, LOCAL_JOBS, ["--state", "state"])
    ledger = sqlite3.connect(root / "state/ledger.sqlite")
    (version,) = ledger.execute("PRAGMA user_version").fetchone()
    (root / "ledger.sql").write_text("\n".join([*ledger.iterdump(), f"PRAGMA user_version = {version};\n"]))
    keep(root, folder, {str(root): "ROOT"})


def on_postgres(binary: str, root: Path, folder: Path) -> None:
    servers = Path(os.environ.get("INGESTD_TEST_SERVERS", Path(__file__).parent.parent / "target/test-servers.json"))
    server = json.loads(servers.read_text())["servers"]["postgres"]
    user, password, name = server["keys"]["user"], server["keys"]["password"], f"t{uuid.uuid4().hex}"
    host = server["url"].split("/")[2]
    login = f"postgres://{user}:{password}@{host}"
    subprocess.run(["psql", f"{login}/postgres", "-qc", f"CREATE DATABASE {name}"], check=True)
    keys = f'url = "postgres://{host}/{name}"\nuser = "{user}"\npassword = "{password}"\n'
    (root / "ingestd.toml").write_text(f"[state]\n{keys}")
    play(binary, root, {"table": f'{REPLACING}[sink]\n{keys}table = "appended"\n'}, [])
    dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", f"{login}/{name}"], text=True)
    statements = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
    (root / "database.sql").write_text("\n".join(statements) + "\n")
    keep(root, folder, {f"{host}/{name}": "DATABASE", password: "PASSWORD", str(root): "ROOT"})


def main(binary: str, folder: str) -> None:
    for name, make in [("sqlite", on_sqlite), ("postgres", on_postgres)]:
        with tempfile.TemporaryDirectory() as root:
            make(os.path.abspath(binary), Path(root).resolve(), Path(folder) / name)


if __name__ == "__main__":
    main(*sys.argv[1:])
