"""A Parquet sink as each engine reads it without options. INGESTD_TEST_ENGINES names those that are installed."""

import functools
import json
import os
import random
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow
from job import Job, Row
from pyarrow import parquet


def duckdb_rows(folder: Path) -> Any:
    import duckdb

    table = duckdb.read_parquet(f"{folder}/**/*.parquet", hive_partitioning=True)
    return [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]


def polars_rows(folder: Path) -> Any:
    import polars

    return polars.scan_parquet(f"{folder}/**/*.parquet", hive_partitioning=True).collect().to_dicts()


def pyarrow_rows(folder: Path) -> Any:
    from pyarrow import dataset

    return dataset.dataset(folder, partitioning="hive").to_table().to_pylist()


def fastparquet_rows(folder: Path) -> Any:
    import fastparquet

    frame = fastparquet.ParquetFile(sorted(map(str, folder.rglob("*.parquet"))), root=str(folder)).to_pandas()
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@functools.cache
def spark() -> Any:
    from pyspark.sql import SparkSession

    return SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()


def spark_rows(folder: Path) -> Any:
    return [row.asDict(recursive=True) for row in spark().read.parquet(str(folder)).collect()]


ENGINES: dict[str, Callable[[Path], list[Row]]] = {
    name: globals()[f"{name}_rows"] for name in os.environ["INGESTD_TEST_ENGINES"].split()
}


def comparable(value: object) -> object:
    """fastparquet has neither dates nor decimals."""
    match value:
        case Decimal():
            return float(f"{value:.12g}")
        case float():
            return float(f"{value:.12g}")
        case date() if not isinstance(value, datetime):
            return datetime(value.year, value.month, value.day)
        case _:
            return value


class Engines(Job):
    def has(self, expected: list[Row]) -> None:
        for name, read in ENGINES.items():
            with self.subTest(name):
                found = sorted(read(self.out), key=lambda row: row["id"])
                self.assertEqual(len(found), len(expected))
                for rows in zip(found, expected, strict=True):
                    self.assertEqual(*({key: comparable(value) for key, value in row.items()} for row in rows))

    def test_each_usual_type_in_a_large_file(self) -> None:
        draw = random.Random(1)
        rows = [
            {
                "id": number,
                "wide": draw.randrange(-(2**63), 2**63),
                "narrow": 2**60 + number * 10**9 + draw.randrange(2**26),
                "few": draw.choice([None, draw.randrange(100)]),
                "some": draw.choice([None, draw.randrange(2**40)]),
                "price": draw.randrange(10**6) / 100,
                "unique": f"é{draw.random()}",
                "country": draw.choice(["DE", "FR", None]),
                "paid": draw.random() < 0.5,
                "day": date(2026, 1, 1) + timedelta(draw.randrange(365)),
                "at": datetime(2026, 1, 1) + timedelta(microseconds=draw.randrange(10**13)),
            }
            for number in range(5000)
        ]
        self.configure("")
        self.put("a.jsonl", "".join(json.dumps(row, default=lambda day: day.isoformat()) + "\n" for row in rows))
        self.ingestd()
        self.has(rows)

    def test_columns_that_widen(self) -> None:
        self.configure("")
        for name, row in [("a", "1,20,7,,2026-03-01"), ("b", "2,21,8,,2026-03-02"), ("gone", "9,1,1,,2026-03-03")]:
            self.put(f"{name}.csv", f"id,price,code,note,at\n{row}\n")
            self.ingestd()
        self.ingestd("unload", "gone.csv")
        self.put("c.csv", "id,price,code,note,at\n3,19.99,9,late,2026-03-04\n")
        self.ingestd()
        rows: list[Row] = [
            {"id": 1, "price": 20.0, "code": 7, "note": None, "at": datetime(2026, 3, 1)},
            {"id": 2, "price": 21.0, "code": 8, "note": None, "at": datetime(2026, 3, 2)},
            {"id": 3, "price": 19.99, "code": 9, "note": "late", "at": datetime(2026, 3, 4)},
        ]
        self.has(rows)
        self.lose_state()
        self.configure("", "[columns]\ncode = 'text'\nat = 'timestamp'")
        self.put("b.csv", "id,price,code,note,at\n2,21,008,,2026-03-02T06:30:00\n")
        self.ingestd()
        rows[1]["at"] = datetime(2026, 3, 2, 6, 30)
        self.has([row | {"code": code} for row, code in zip(rows, ["7", "008", "9"], strict=True)])

    def test_partitions_in_any_script(self) -> None:
        self.configure("partition_by = 'city'")
        rows: list[Row] = [{"id": at, "n": 1, "city": city} for at, city in enumerate(["Zürich", "東京", "Ulm"])]
        self.put_rows("a.jsonl", rows)
        self.ingestd()
        later: list[Row] = [{"id": 3, "n": 1.5, "city": "Zürich"}]
        self.put_rows("b.jsonl", later)
        self.ingestd()
        self.has(rows + later)

    def test_files_that_have_been_compacted_and_rebuilt(self) -> None:
        self.configure("partition_by = 'city'")
        rows: list[Row] = [{"id": at, "n": at / 2, "city": "AB"[at % 2]} for at in range(1, 7)]
        for row in rows:
            self.put_rows(f"{row['id']}.jsonl", [row])
            self.ingestd()
        self.ingestd("compact", says="joined 6 files into 2")
        self.has(rows)
        self.configure("partition_by = 'city'", "[columns]\nn = 'decimal(9,1)'")
        self.ingestd("rebuild")
        self.has(rows)

    def test_a_snapshot(self) -> None:
        self.configure("mode = 'snapshot'")
        for name in "ab":
            self.put_rows(f"{name}.jsonl", [{"id": name}])
            self.ingestd()
        self.has([{"id": "a"}, {"id": "b"}])

    def test_decimals_of_two_sizes(self) -> None:
        self.configure("", "[columns]\nprice = 'decimal(12,2)'")
        self.put("a.csv", "id,price\n1,19.99\n")
        self.ingestd()
        self.configure("", "[transform]\nrecipe = 'set-type :price decimal 2'")
        self.put("b.csv", "id,price\n2,5.25\n")
        self.ingestd()
        self.configure("", "[columns]\nprice = 'decimal(12,2)'")
        self.put("c.csv", "id,price\n3,1\n")
        self.ingestd()
        self.has([{"id": 1, "price": 19.99}, {"id": 2, "price": 5.25}, {"id": 3, "price": 1.0}])

    def test_a_job_that_declares_less_than_another_writes(self) -> None:
        self.configure("partition_by = 'shop'", "match = 'a.csv'")
        self.put("a.csv", "id,shop,price,at\n1,us,19.99,2026-03-04 05:06:07\n")
        self.ingestd()
        job = self.home / "job.toml"
        (self.home / "first.toml").write_text("name = 'job'\n" + job.read_text())
        self.configure("partition_by = 'shop'", "match = '[bc].csv'\n[columns]\nprice = 'int'\nat = 'date'")
        job.write_text("name = 'second'\n" + job.read_text())
        self.put("b.csv", "id,shop,price,at\n2,eu,5,2026-03-05\n")
        self.ingestd()
        self.put("c.csv", f"id,shop,price,at\n3,eu,{2**53 + 1},2026-03-05\n")
        self.ingestd(code=1, says="cannot hold its values")
        self.has(
            [
                {"id": 1, "shop": "us", "price": 19.99, "at": datetime(2026, 3, 4, 5, 6, 7)},
                {"id": 2, "shop": "eu", "price": 5.0, "at": datetime(2026, 3, 5)},
            ]
        )

    def test_times_in_nanoseconds_that_need_none(self) -> None:
        self.configure("")
        at = datetime(2026, 3, 4, 5, 6, 7, 123456)
        self.put_table("a.parquet", {"id": [1], "at": pyarrow.array([at], pyarrow.timestamp("ns"))})
        self.ingestd()
        self.assertEqual(parquet.read_schema(next(self.out.glob("*.parquet"))).field("at").type.unit, "us")
        self.has([{"id": 1, "at": at}])
