"""Holds the JSON Schemas to a real validator: the project's own files pass, and mistakes fail."""

import json
import re
import tomllib
import unittest
from pathlib import Path

from jsonschema import Draft7Validator

ROOT = Path(__file__).parent.parent
JOB, SETTINGS = (json.loads((ROOT / f"config/{name}.schema.json").read_text()) for name in ("job", "ingestd"))
START = "sink.url = 'out'\nsource.url = 'in'\n"


def faults(schema: dict[str, object], text: str, *, whole: bool = True) -> list[str]:
    # As in editors, a TOML date is checked as text.
    document = json.loads(json.dumps(tomllib.loads(text), default=str))
    errors = Draft7Validator(schema).iter_errors(document)
    return [f"{error.json_path}: {error.message}" for error in errors if whole or error.validator != "required"]


class Schemas(unittest.TestCase):
    def test_they_are_valid(self) -> None:
        Draft7Validator.check_schema(JOB)
        Draft7Validator.check_schema(SETTINGS)

    def test_the_projects_files_pass(self) -> None:
        paths = [*ROOT.glob("config/**/*.toml"), *ROOT.glob("packaging/**/*.toml")]
        self.assertGreater(len(paths), 5)
        for path in paths:
            with self.subTest(path):
                self.assertEqual(faults(SETTINGS if path.name == "ingestd.toml" else JOB, path.read_text()), [])

    def test_the_manual_passes(self) -> None:
        pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
        blocks = re.findall(r"^```toml\n(.*?)^```", pages, re.DOTALL | re.MULTILINE)
        self.assertGreater(len(blocks), 3)
        for block in blocks:
            with self.subTest(block):
                self.assertIn([], [faults(schema, block, whole=False) for schema in (JOB, SETTINGS)])

    def test_each_spelling_passes(self) -> None:
        for line in [
            "schedule = '@daily'",
            "schedule = '1h 30m'",
            "params = { region = 'emea', year = 2026 }",
            "source.start = 2026-03-01",
            "source.keep_versions = 10",
            "source.password = { credential = 'partner' }",
            "read.header = [2, 3]",
            "read.sheet = { match = 'Q\\d' }",
            "read.quote = ''",
            "read.max_unpacked = '20 GiB'",
            "columns.price = 'decimal(12, 2)'",
        ]:
            with self.subTest(line):
                self.assertEqual(faults(JOB, START + line), [])

    def test_a_job_that_extends_needs_no_key(self) -> None:
        self.assertEqual(faults(JOB, "extends = '_a.toml'\nsource.match = 'a'\nexpect.files = 2"), [])
        self.assertEqual(len(faults(JOB, "extends = '_a.toml'\nsource.mach = 'a'")), 1)

    def test_mistakes_fail(self) -> None:
        jobs = [
            "shedule = '5m'",
            "schedule = 'often'",
            "schedule = 5",
            "source.recursiv = true",
            "source.recursive = 'yes'",
            "source.settle = '30'",
            "source.on_change = 'replase'",
            "source.after = { moved = 'done' }",
            "source.password = { value = 'x' }",
            "source.connections = 0",
            "source.encoding = 'utf-8'",
            "read.format = 'xlsx'",
            "read.header = 0",
            "read.max_bad_rows = 'few'",
            "read.decrypt = { kye = 'x' }",
            "columns.id = 'integer'",
            "columns.id = { typ = 'int' }",
            "params.regions = ['emea']",
            "sink.mode = 'overwrite'",
        ]
        settings = ["stat = 'state'", "spool = { connection = 'lake' }", "connections.lake.bucket = 's3://lake'"]
        wrong = [(JOB, START + line) for line in jobs] + [(SETTINGS, line) for line in settings]
        for schema, text in [*wrong, (JOB, "source.url = 'in'"), (JOB, "sink.url = 'out'\n[source]")]:
            with self.subTest(text):
                self.assertEqual(len(faults(schema, text)), 1)


if __name__ == "__main__":
    unittest.main()
