"""A job run through the real binary, for tests that read its sink with other programs."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

Row = dict[str, Any]


class Job(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.out = self.home / "out"
        self.sink = "url = 'out'"
        (self.home / "in").mkdir()

    def configure(self, sink: str, more: str = "") -> None:
        source = "url = 'in'\nsettle = '0s'\n" + ("" if "snapshot" in sink else "on_change = 'replace'")
        (self.home / "job.toml").write_text(f"[sink]\n{self.sink}\n{sink}\n[source]\n{source}\n{more}\n")

    def put(self, name: str, text: str) -> None:
        (self.home / "in" / name).write_text(text)

    def put_rows(self, name: str, rows: list[Row]) -> None:
        self.put(name, "".join(json.dumps(row) + "\n" for row in rows))

    def put_table(self, name: str, columns: dict[str, Any]) -> None:
        parquet.write_table(pyarrow.table(columns), self.home / "in" / name)

    def command(self, verb: str = "run", *arguments: str, state: str = "state") -> list[str]:
        return [os.environ["INGESTD"], verb, "job.toml", *arguments, "--state", state]

    def ingestd(self, *arguments: str, code: int = 0, says: str = "") -> str:
        done = subprocess.run(self.command(*arguments), cwd=self.home, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, code, done.stderr)
        self.assertIn(says, " ".join((done.stdout + done.stderr).split()))
        return done.stderr

    def lose_state(self) -> None:
        shutil.rmtree(self.home / "state")
