"""Delta tables, read back and written beside us by `deltalake`."""

import contextlib
import json
import os
import re
import shutil
import socket
import socketserver
import subprocess
import threading
import tomllib
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from job import Job, Row
from pyarrow import parquet
from test_partitions import ODD

DELTA = "format = 'delta'\n"
NO_COMPACTION = {"delta.autoOptimize.autoCompact": "false"}


class Table(Job):
    def setUp(self) -> None:
        super().setUp()
        self.url = str(self.out)
        self.options: dict[str, str] = {}

    def table(self) -> DeltaTable:
        return DeltaTable(self.url, storage_options=self.options)

    def write(self, columns: Any, **more: Any) -> None:
        write_deltalake(self.url, pa.table(columns), mode="append", storage_options=self.options, **more)

    def query(self, condition: str) -> list[Row]:
        found = QueryBuilder().register("t", self.table()).execute(f"SELECT * FROM t WHERE {condition} ORDER BY id")
        return [{key: row[key] for key in row if key != "_delivery"} for row in pa.table(found.read_all()).to_pylist()]

    def rows(self) -> list[Row]:
        """By both of the package's readers."""
        rows = self.table().to_pyarrow_table().drop_columns("_delivery").sort_by("id").to_pylist()
        self.assertEqual(rows, self.query("true"))
        return list(rows)

    def ids(self) -> list[int]:
        return [row["id"] for row in self.rows()]


class AnyStore(Table):
    def test_other_writers_make_nothing_load_twice_and_rows_can_still_be_replaced(self) -> None:
        self.configure(DELTA + "partition_by = 'k'")
        self.put("a.csv", "id,k\n1,x y\n2,z\n")
        self.put("b.csv", "id,k\n3,x y\n")
        self.ingestd()
        self.write({"id": [100], "k": ["x y"], "_delivery": pa.array([None], pa.int64())})
        self.put("c.csv", "id,k\n4,x y\n")
        self.ingestd()
        table = self.table()
        table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
        self.assertEqual(table.optimize.compact()["numFilesRemoved"], 3)
        table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
        table = self.table()
        table.create_checkpoint()
        table.cleanup_metadata()
        self.assertLessEqual(len(list(self.table().history())), 1)
        self.lose_state()
        self.ingestd()
        self.assertEqual((self.ids(), self.table().version()), ([1, 2, 3, 4, 100], table.version()))
        self.put("a.csv", "id,k\n5,new\n")
        self.ingestd()
        self.ingestd("unload", "c.csv")
        self.assertEqual(self.rows(), [{"id": 3, "k": "x y"}, {"id": 5, "k": "new"}, {"id": 100, "k": "x y"}])

    def test_racing_writers_load_each_file_once(self) -> None:
        self.configure(DELTA)
        for turn in range(4):
            self.put(f"{turn}.csv", f"id\n{turn}\n")
            commands = [self.command(state=f"state{node}") for node in range(3)]
            runs = [subprocess.Popen(command, cwd=self.home, stdout=-1, stderr=-1) for command in commands]
            if turn:
                self.write({"id": [100 + turn], "_delivery": pa.array([None], pa.int64())})
            for run in runs:
                self.assertEqual((run.communicate()[1], run.returncode)[1], 0)
        self.assertEqual(self.ids(), [0, 1, 2, 3, 101, 102, 103])

    def test_dead_files_and_the_old_log_go_after_their_retention(self) -> None:
        self.configure(DELTA)
        self.write({"id": [100]})
        for number in range(3):
            self.put(f"{number}.csv", f"id\n{number}\n")
            self.ingestd()
        self.ingestd("compact", says="joined 3 files into 1")
        earlier = DeltaTable(self.url, version=3, storage_options=self.options)
        self.assertEqual(earlier.to_pyarrow_table().num_rows, 4)
        self.table().alter.set_table_properties(
            dict.fromkeys(["delta.logRetentionDuration", "delta.deletedFileRetentionDuration"], "interval 0 seconds")
        )
        self.ingestd("compact")
        self.assertEqual(len(list(self.table().history())), 1)
        self.assertEqual(self.table().vacuum(0, enforce_retention_duration=False, full=True), [])
        self.lose_state()
        self.ingestd("unload", "1.csv")
        self.assertEqual(self.ids(), [0, 2, 100])

    def test_a_merge_keeps_the_rows_and_columns_of_another_writer(self) -> None:
        self.write({"id": [1, 2, 3], "n": [0, 0, 0], "own": ["a", "b", "c"]})
        self.configure(DELTA + "mode = 'merge'\nkey = 'id'\ndelete_when = 'n < 0'")
        self.put("a.csv", "id,n\n1,10\n2,-1\n4,40\n")
        self.ingestd()
        self.assertEqual([tuple(row.values()) for row in self.rows()], [(1, 10, "a"), (3, 0, "c"), (4, 40, None)])
        self.table().optimize.compact()
        self.table().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
        self.put("b.csv", "id,n\n3,30\n4,41\n")
        self.ingestd()
        self.assertEqual([tuple(row.values()) for row in self.rows()], [(1, 10, "a"), (3, 30, "c"), (4, 41, None)])

    def test_a_snapshot_is_one_commit(self) -> None:
        self.configure(DELTA + "mode = 'snapshot'\nmax_shrink = '100%'")
        steps = [("id,a\n1,x\n", [{"id": 1, "a": "x"}]), ("new,id\n2,q\n", [{"id": "q", "new": 2}]), ("new,id\n", [])]
        for version, (text, rows) in enumerate(steps):
            self.put("a.csv", text)
            self.ingestd()
            self.assertEqual((self.rows(), self.table().version()), (rows, version))


class OnS3(AnyStore):
    def setUp(self) -> None:
        super().setUp()
        keys = tomllib.loads(os.environ["INGESTD_TEST_BUCKET"])
        keys["url"] = self.url = f"{keys['url']}/{uuid.uuid4().hex}"
        self.sink = "\n".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())
        self.options = {f"aws_{key}": keys[key] for key in ["access_key_id", "secret_access_key", "endpoint"]}
        self.options |= {"aws_region": "us-east-1", "aws_allow_http": "true"}

    def test_a_commit_whose_reply_is_lost_counts_once(self) -> None:
        port, lost = urlsplit(self.options["aws_endpoint"]).port, list[bytes]()

        class Relay(socketserver.BaseRequestHandler):
            loses_reply = False

            def handle(self) -> None:
                with socket.create_connection(("127.0.0.1", port)) as server, contextlib.suppress(OSError):
                    threading.Thread(target=self.pass_requests, args=[server], daemon=True).start()
                    while (reply := server.recv(65536)) and not (self.loses_reply and b" 200 " in reply):
                        self.request.sendall(reply)

            def pass_requests(self, server: socket.socket) -> None:
                with contextlib.suppress(OSError):
                    while data := self.request.recv(65536):
                        if (commit := re.match(rb"PUT \S+_delta_log/\d+\.json", data)) and commit[0] not in lost:
                            lost.append(commit[0])
                            self.loses_reply = True
                        server.sendall(data)
                    server.shutdown(socket.SHUT_WR)

        relay = self.enterContext(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay))
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        self.addCleanup(relay.shutdown)
        self.sink = self.sink.replace(f":{port}", f":{relay.server_address[1]}")
        self.configure(DELTA)
        for number in range(2):
            self.put(f"{number}.csv", f"id\n{number}\n")
            self.ingestd()
        self.assertEqual((self.ids(), self.table().version(), len(lost)), ([0, 1], 1, 2))


class Content(Table):
    def test_every_type_and_header_arrives_whole(self) -> None:
        self.configure(DELTA)
        moment = datetime(2026, 3, 4, 5, 6, 7, 123456)
        same: Row = {
            "id": 2**63 - 1,
            "a b,;{}()=\t.\"'`": "é" * 100,
            "float": 0.1,
            "decimal": Decimal("12345678901234567890.12"),
            "bool": True,
            "bytes": b"\0\xff",
            "date": date(2026, 3, 4),
            "zoneless": moment,
            "instant": moment.replace(tzinfo=UTC),
            "nested": {"list": [1, None], "at": moment},
            "untyped": None,
        }
        changed = {
            "uint": (pa.array([2**64 - 1], pa.uint64()), Decimal(2**64 - 1)),
            "time": ([time(1, 2, 3, 4)], "01:02:03.000004"),
            "duration": ([timedelta(hours=30)], "PT30H"),
            "nanos": (pa.array([1], pa.timestamp("ns")), "1970-01-01T00:00:00.000000001"),
            "map": (pa.array([[("k", time(1))]], pa.map_(pa.string(), pa.time64("us"))), [("k", "01:00:00")]),
        }
        columns = {name: [value] for name, value in same.items()} | {name: pair[0] for name, pair in changed.items()}
        self.put_table("a.parquet", columns | {"_delivery": ["theirs"]})
        self.ingestd()
        expected = [same | {name: pair[1] for name, pair in changed.items()} | {"_delivery_1": "theirs"}]
        self.assertEqual(self.rows(), expected)
        for name in ["float", "decimal", "date", "zoneless", "instant", list(same)[1]]:
            self.assertEqual(self.table().to_pyarrow_table(filters=[(name, "=", same[name])]).num_rows, 1, name)
        self.put_table("b.parquet", {"id": [1]})
        self.ingestd()
        self.table().optimize.compact()
        self.ingestd("unload", "b.parquet")
        self.assertEqual(self.rows(), expected)

    def test_partition_values_of_each_kind(self) -> None:
        self.configure(DELTA + "partition_by = ['k', 'day', 'at', 'instant', 'n']")
        at = datetime(2026, 3, 4, 5, 6, 7, 8)
        rest = {"day": at.date(), "at": at, "instant": at.replace(tzinfo=UTC), "n": -1}
        rows = [{"id": number, "k": key} | rest for number, key in enumerate(ODD)]
        for name, some in [("a", rows), ("b", [rows[0] | {"id": 99}]), ("c", [rows[0] | {"k": ""}])]:
            self.put_table(f"{name}.parquet", pa.Table.from_pylist(some).to_pydict())
        self.ingestd(code=1, says="has an empty text")
        self.ingestd("unload", "b.parquet")
        self.assertEqual(self.rows(), rows)

    def test_drift_adds_and_widens_columns(self) -> None:
        self.configure(DELTA + "partition_by = 'p'")
        self.put_rows("a.jsonl", [{"id": 1, "p": 1, "n": 7, "late": None, "s": {"a": 1}}])
        self.ingestd()
        first = self.table().file_uris()
        self.put_rows("b.jsonl", [{"id": 2, "p": 1, "n": 8, "late": 5, "s": {"a": 2, "b": "x"}, "new": "y"}])
        self.ingestd()
        self.assertLess(set(first), set(self.table().file_uris()))
        self.assertEqual(self.ids(), [1, 2])
        self.put_rows("c.jsonl", [{"id": 3, "p": 2.5, "n": 0.5}])
        self.ingestd()
        self.assertEqual(
            [tuple(row.values()) for row in self.rows()],
            [
                (1, 1, 7, None, {"a": 1, "b": None}, None),
                (2, 1, 8, 5, {"a": 2, "b": "x"}, "y"),
                (3, 2.5, 0.5, None, None, None),
            ],
        )
        self.configure(DELTA + "partition_by = 'p'", "[columns]\nn = 'int'")
        self.put_rows("d.jsonl", [{"id": 4, "p": 1, "n": 1}])
        self.ingestd(code=1, says='column "n" cannot change its type')

    def test_statistics_and_checkpoints_serve_readers(self) -> None:
        DeltaTable.create(
            self.url, pa.schema([("id", pa.int64())]), configuration=NO_COMPACTION, raise_if_key_not_exists=False
        )
        self.configure(DELTA)
        for number in range(12):
            self.put_table(f"{number}.parquet", {"id": [number], "x": [float("nan") if number == 3 else 1.0]})
            self.ingestd()
        self.assertEqual(json.loads((self.out / "_delta_log/_last_checkpoint").read_text())["version"], 10)
        for version in range(10):
            (self.out / f"_delta_log/{version:020}.json").unlink()
        self.lose_state()
        self.ingestd("unload", "2.parquet")
        self.assertEqual([row["id"] for row in self.query("true")], [0, 1, *range(3, 12)])
        self.assertEqual([row["id"] for row in self.query("x > 5")], [3])
        files = pa.table(self.table().get_add_actions(flatten=True)).to_pylist()
        self.assertEqual(sorted((file["min.id"], file["max.id"]) for file in files)[:3], [(0, 0), (1, 1), (3, 3)])

    def test_an_existing_table_keeps_its_types(self) -> None:
        schema = pa.schema([pa.field("id", pa.int32(), nullable=False), ("name", pa.string())])
        self.write(pa.table({"id": [1], "name": ["old"]}, schema))
        self.configure(DELTA)
        for name, text in {"a": "2,new", "b": "9999999999,big", "c": ",null"}.items():
            self.put(f"{name}.csv", f"ID,name\n{text}\n")
        self.assertIn("NOT NULL", self.ingestd(code=1, says="does not fit the Delta table's integer column"))
        self.assertEqual(self.rows(), [{"id": 1, "name": "old"}, {"id": 2, "name": "new"}])

    def test_a_snapshot_keeps_the_columns_of_another_program(self) -> None:
        columns = [pa.field("id", pa.int32(), nullable=False), ("price", pa.decimal128(10, 2)), ("note", pa.string())]
        DeltaTable.create(self.url, pa.schema(columns))
        self.configure(DELTA + "mode = 'snapshot'")
        self.put("a.csv", "id,price\n1,1.10\n,2.25\n")
        self.ingestd(code=1, says="NOT NULL")
        for more, text in [("first", "id,price,first\n1,1.10,x\n"), ("second", "second,id,price\nx,1,1.10\n")]:
            self.put("a.csv", text)
            self.ingestd()
            self.assertEqual(self.rows(), [{"id": 1, "price": Decimal("1.10"), "note": None, more: "x"}])

    def test_times_without_a_zone_are_in_that_of_the_job(self) -> None:
        def configure(more: str) -> None:
            self.configure(DELTA, more)
            job = self.home / "job.toml"
            job.write_text("timezone = 'Europe/Berlin'\n" + job.read_text())

        instant = pa.timestamp("us", "UTC")
        DeltaTable.create(self.url, pa.schema([("id", pa.int64()), ("at", instant), ("day", instant)]))
        configure("")
        self.put("a.csv", "id,at,day,own\n1,2026-07-01 12:00:00.5,9999-12-31,2026-07-01 12:00:00\n")
        self.ingestd()
        configure("[columns]\nown = 'timestamptz'")
        self.put("b.csv", "id,own\n2,2026-07-01T10:00:00Z\n")
        self.put("c.csv", "id,at,own\n3,2026-03-29 02:30:00,\n")
        self.ingestd(code=1, says="timezone skips or repeats")
        ten, last = datetime(2026, 7, 1, 10, tzinfo=UTC), datetime(9999, 12, 30, 23, tzinfo=UTC)
        rows = [(1, ten + timedelta(seconds=0.5), last, ten), (2, None, None, ten)]
        self.assertEqual([tuple(row.values()) for row in self.rows()], rows)

    def test_a_file_with_the_old_times_of_spark_is_rewritten(self) -> None:
        far = datetime(9999, 12, 31, tzinfo=UTC)
        self.configure(DELTA)
        for name, number in [("a", 1), ("b", 2)]:
            self.put_table(f"{name}.parquet", {"id": [number], "all": [[far]], "at": [far]})
        self.ingestd()
        (file,) = self.out.glob("*.parquet")
        parquet.write_table(parquet.read_table(file), file, use_deprecated_int96_timestamps=True, store_schema=False)
        self.ingestd("unload", "b.parquet")
        self.assertEqual(self.rows(), [{"id": 1, "all": [far], "at": far}])

    def test_what_cannot_be_honoured_is_refused(self) -> None:
        self.put("a.csv", "id\n1\n")
        self.configure(DELTA)
        for key, value, words in [
            ("delta.enableDeletionVectors", "true", "the feature deletionVectors"),
            ("delta.setTransactionRetentionDuration", "interval 1 day", "forget what has loaded"),
        ]:
            self.write({"id": [0]}, configuration={key: value})
            self.ingestd(code=1, says=words)
            shutil.rmtree(self.out)
        self.write({"id": [0]}, configuration={"delta.appendOnly": "true"})
        self.configure(DELTA + "mode = 'snapshot'")
        self.ingestd(code=1, says="rows from another writer")
        self.configure(DELTA)
        self.ingestd()
        self.ingestd("unload", "a.csv", code=1, says="delta.appendOnly")
        self.table().alter.add_constraint({"small": "id < 5"})
        self.put("b.csv", "id\n9\n")
        self.ingestd(code=1, says="a CHECK constraint")
        self.assertEqual(self.ids(), [0, 1])
        shutil.rmtree(self.out / "_loads")
        self.ingestd(code=1, says="lacks the record of load 1")
        for url, words in [("ftp://127.0.0.1/out", "create-only"), ("out/${date:yyyy}", "cannot have a date")]:
            self.sink = f"url = '{url}'"
            self.configure(DELTA)
            self.ingestd("run", code=78, says=words)
