"""Prints, for each peer's output, whether it has ingestd's rows: agree.py FORMAT INGESTD_GLOB PEER_FILE..."""

import glob
import json
import sys

import duckdb
import polars
from data import select
from pyarrow import parquet


def fingerprint(source: str, columns: list[tuple[str, str]]) -> object:
    """The same for the same rows in any order, whatever width or time zone label a peer gives a type."""
    values = ", ".join(f'"{name}"::{kind}' for name, kind in columns)
    return select(f"SELECT count(*), sum(hash({values})::hugeint) FROM {source}").fetchall()


def main(kind: str, ours: str, *theirs: str) -> None:
    duckdb.sql("SET TimeZone = 'UTC'")
    reader = {"parquet": "read_parquet('{}')", "csv": "read_csv('{}', nullstr=['', '\\N'])", "jsonl": "read_json('{}')"}
    table = select(f"FROM {reader[kind].format(ours)}")
    columns = [(name, str(column)) for name, column in zip(table.columns, table.types, strict=True)]
    columns = [column for column in columns if column[0] != "_delivery"]
    expected = fingerprint(reader[kind].format(ours), columns)
    for part in glob.glob(ours, recursive=True) if kind == "parquet" else []:
        if not polars.read_parquet(part).equals(polars.DataFrame(parquet.ParquetFile(part).read())):
            sys.exit(f"Polars and pyarrow read {part} differently")
    print(json.dumps([fingerprint(reader[kind].format(path), columns) == expected for path in theirs]))


if __name__ == "__main__":
    main(*sys.argv[1:])
