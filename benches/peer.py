"""Runs one peer once, and prints its seconds after the imports: peer.py REQUEST_AS_JSON"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Request = dict[str, Any]


def duckdb_side(request: Request) -> Callable[[], object]:
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    rows = "SELECT * FROM " + request["read"].format(**request)
    queries = {"preview": f"{rows} LIMIT 1000", "profile": f"SUMMARIZE {rows}"}
    kind = request["output"].replace("jsonl", "json")
    more = f", PARTITION_BY ({request['partition_by']})" if request["partition_by"] else ""
    return lambda: connection.execute(
        queries.get(kind, f"COPY ({rows}) TO '{request['out']}' (FORMAT {kind}{more})")
    ).fetchall()


def clickhouse_side(request: Request) -> Callable[[], object]:
    import chdb.session

    session = chdb.session.Session()
    session.query("SET output_format_parquet_compression_method = 'snappy'")
    rows = "SELECT * FROM " + request["read"].format(**request)
    kind = {"parquet": "Parquet", "csv": "CSVWithNames", "jsonl": "JSONEachRow"}.get(request["output"])
    query = f"INSERT INTO FUNCTION file('{request['out']}', {kind}) {rows}" if kind else f"{rows} LIMIT 1000"
    return lambda: session.query(query)


def polars_side(request: Request) -> Callable[[], object]:
    import fastexcel  # noqa: F401
    import polars as pl
    import polars_hash  # noqa: F401

    ends: dict[str, Callable[[Any], object]] = {
        "parquet": lambda frame: frame.sink_parquet(request["out"], compression="snappy"),
        "csv": lambda frame: frame.sink_csv(request["out"]),
        "jsonl": lambda frame: frame.sink_ndjson(request["out"]),
        "preview": lambda frame: frame.head(1000).collect(),
        "profile": lambda frame: frame.describe(),
    }
    return lambda: ends[request["output"]](eval(request["read"], request | {"pl": pl}))


def pyarrow_side(request: Request) -> Callable[[], object]:
    import pyarrow as pa
    import pyarrow.dataset as ds
    from pyarrow import csv, parquet

    def run() -> None:
        reader = eval(request["read"], request | {"csv": csv, "ds": ds})
        parquet.write_table(pa.Table.from_batches(reader, reader.schema), request["out"])

    return run


def pandas_side(request: Request) -> Callable[[], object]:
    import lxml.etree  # noqa: F401
    import pandas as pd
    import pyarrow.parquet  # noqa: F401

    return lambda: eval(request["read"], request | {"pd": pd}).to_parquet(request["out"])


def lxml_side(request: Request) -> Callable[[], object]:
    """Streams the records, and is told the types of the orders."""
    import pyarrow as pa
    from lxml import etree
    from pyarrow import parquet

    types = dict.fromkeys(["id", "customer", "quantity"], "int64") | dict.fromkeys(["price", "discount"], "double")
    types |= {"placed": "timestamp[us]", "due": "date32", "paid": "bool"}
    types |= dict.fromkeys(["country", "sku", "note"], "string")

    def run() -> None:
        rows = []
        for _, record in eval(request["read"], request | {"etree": etree}):
            rows.append({"id": record.get("id")} | {child.tag: child.text for child in record})
            record.clear()
        table = pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(types, "string")))
        parquet.write_table(table.cast(pa.schema(types)), request["out"])

    return run


def deltalake_side(request: Request) -> Callable[[], object]:
    import pyarrow.dataset as ds
    from deltalake import write_deltalake

    return lambda: write_deltalake(request["out"], eval(request["read"], request | {"ds": ds}))


def connectorx_side(request: Request) -> Callable[[], object]:
    import connectorx as cx
    from pyarrow import parquet

    return lambda: parquet.write_table(eval(request["read"], request | {"cx": cx}), request["out"])


def adbc_side(request: Request) -> Callable[[], object]:
    from adbc_driver_postgresql import dbapi
    from pyarrow import parquet

    def run() -> None:
        with dbapi.connect(request["url"]) as connection, connection.cursor() as cursor:
            cursor.execute(request["read"])
            reader = cursor.fetch_record_batch()
            with parquet.ParquetWriter(request["out"], reader.schema) as writer:
                for batch in reader:
                    writer.write_batch(batch)

    return run


SIDES = {
    "adbc": adbc_side,
    "connectorx": connectorx_side,
    "deltalake": deltalake_side,
    "duckdb": duckdb_side,
    "clickhouse": clickhouse_side,
    "lxml": lxml_side,
    "pandas": pandas_side,
    "polars": polars_side,
    "pyarrow": pyarrow_side,
}


def main(request: Request) -> None:
    work = SIDES[request["peer"]](request)
    start = time.perf_counter()
    if request["download"]:
        subprocess.run(request["download"], check=True)
    work()
    out = Path(request["out"])
    for path in filter(Path.is_file, [out, *out.rglob("*")]):
        with path.open("rb") as output:
            os.fsync(output.fileno())
    print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
