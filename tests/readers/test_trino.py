"""Each kind of Delta table, read by Trino through its log and by DuckDB from its live files."""

import contextlib
import socket
import subprocess
import tempfile
import time
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar

import duckdb
import trino
from deltalake import DeltaTable
from job import Job


def write_config(folder: Path, port: int) -> None:
    address = "node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1"
    files = {
        "node.properties": f"node.environment=test node.data-dir={folder}/data {address}",
        "config.properties": f"coordinator=true http-server.http.port={port} discovery.uri=http://127.0.0.1:{port}",
        "jvm.config": "-Xmx2G -XX:TieredStopAtLevel=1 -Djdk.attach.allowAttachSelf=true -Duser.timezone=UTC",
        "catalog/tpch.properties": "connector.name=tpch",
        "catalog/delta.properties": "connector.name=delta_lake delta.register-table-procedure.enabled=true "
        f"hive.metastore=file hive.metastore.catalog.dir=file://{folder}/metastore",
    }
    (folder / "catalog").mkdir()
    for name, settings in files.items():
        (folder / name).write_text(settings.replace(" ", "\n") + "\n")


class Trino(Job):
    cursor: ClassVar[Any]

    @classmethod
    def setUpClass(cls) -> None:
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        write_config(folder, port)
        log = cls.enterClassContext((folder / "log").open("w"))
        # The package's script does not name its interpreter.
        server = subprocess.Popen(["bash", "trino-server", "run", f"--etc-dir={folder}"], stdout=log, stderr=log)
        cls.addClassCleanup(server.wait)
        cls.addClassCleanup(server.kill)
        cls.cursor = trino.dbapi.Connection("127.0.0.1", port, "test", catalog="delta", schema="lake").cursor()
        while server.poll() is None:
            with contextlib.suppress(trino.exceptions.Error):
                # It answers some time before its node takes work.
                cls.cursor.execute("SELECT * FROM tpch.tiny.region").fetchall()
                cls.cursor.execute("CREATE SCHEMA lake").fetchall()
                return
            time.sleep(1)
        raise RuntimeError((folder / "log").read_text())

    def load(self, sink: str, *files: str) -> None:
        self.configure(f"format = 'delta'\n{sink}")
        for number, text in enumerate(files):
            self.put(f"{number}.csv", text)
            self.ingestd()

    def agrees(self, count: int, condition: str = "true") -> None:
        name = f"t{uuid.uuid4().hex}"
        self.cursor.execute(f"CALL system.register_table('lake', '{name}', 'file://{self.out}')").fetchall()
        rows = self.cursor.execute(f"SELECT * FROM {name} WHERE {condition} ORDER BY id, _delivery").fetchall()
        found = [dict(zip([column[0] for column in self.cursor.description], row, strict=True)) for row in rows]
        log = DeltaTable(self.out)
        paths = [str(file) for file in self.out.rglob("*.parquet") if any(file.name in uri for uri in log.file_uris())]
        table = duckdb.read_parquet(paths, hive_partitioning=True, union_by_name=True)
        table = table.filter(condition).order("id, _delivery")
        expected = [dict(zip(map(str.lower, table.columns), row, strict=True)) for row in table.fetchall()]
        self.assertEqual((found, len(found)), (expected, count))

    def test_each_usual_type(self) -> None:
        self.configure("format = 'delta'")
        values = {
            "Unit Price": 0.1,
            "amount": Decimal("12345678901234567890.12"),
            "paid": True,
            "note": "é\n",
            "bytes": b"\0\xff",
            "day": date(2026, 3, 4),
            "zoneless": datetime(2026, 3, 4, 5, 6, 7, 123456),
            "instant": datetime(2026, 3, 4, 5, 6, 7, 123000, UTC),
            "list": [1, None],
        }
        self.put_table("a.parquet", {"id": [1, 2**63 - 1]} | {name: [value, None] for name, value in values.items()})
        self.ingestd()
        self.agrees(2)

    def test_partitions_a_wider_column_and_an_unload(self) -> None:
        self.load(
            "partition_by = 'city'",
            "id,city,n\n1,Zürich,1\n2,a b/c,2\n",
            "id,city,n\n3,Ulm,3\n",
            "id,city,n\n4,Ulm,0.5\n",
        )
        self.ingestd("unload", "1.csv")
        self.agrees(3)
        self.agrees(1, "city = 'Zürich'")

    def test_a_snapshot(self) -> None:
        self.load("mode = 'snapshot'", "id,n\n1,1\n", "id,n\n2,2\n")
        self.agrees(2)

    def test_a_merge_and_its_rebuild(self) -> None:
        self.load(
            "mode = 'merge'\nkey = 'id'\ndelete_when = 'n < 0'", "id,n\n1,1\n2,2\n3,3\n", "id,n\n1,5\n2,-1\n4,4\n"
        )
        self.agrees(3)
        self.ingestd("rebuild")
        self.agrees(1, "n = 5")

    def test_a_history_of_dumps(self) -> None:
        self.load("mode = 'history'\nkey = 'id'\nfull_dumps = true", "id,n\n1,1\n2,2\n", "id,n\n1,5\n3,3\n")
        self.agrees(4)
        self.agrees(2, "_valid_to IS NULL")

    def test_a_table_that_has_been_compacted_and_has_lost_its_old_log(self) -> None:
        self.load("", *(f"id,n\n{number},{number}.5\n" for number in range(23)))
        DeltaTable(self.out).alter.set_table_properties(
            dict.fromkeys(["delta.logRetentionDuration", "delta.deletedFileRetentionDuration"], "interval 0 seconds")
        )
        self.ingestd("compact")
        self.assertFalse((self.out / f"_delta_log/{0:020}.json").exists())
        self.agrees(23)
        self.agrees(3, "id >= 20")
