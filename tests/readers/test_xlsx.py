"""Workbooks, read back by openpyxl."""

import gzip
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import openpyxl
from job import Job

PART = "part-0000000001.xlsx"


class Workbooks(Job):
    def sheet(self, name: str = PART) -> Any:
        return openpyxl.load_workbook(self.out / name).active

    def test_values_keep_their_kind_and_digits_through_a_rewrite(self) -> None:
        self.configure("format = 'xlsx'")
        moment, fine = datetime(2026, 3, 4, 5, 6, 7), datetime(2026, 3, 4, 5, 6, 7, 123456)
        columns: dict[str, list[Any]] = {
            "=text": ["=1+1", " 007 ", None],
            "int": [999_999_999_999_999, 1_000_000_000_000_001, None],
            "float": [0.1, float("inf"), None],
            "decimal": [Decimal("1.50"), Decimal("12345678901234567.89"), None],
            "bool": [True, False, None],
            "date": [date(2026, 3, 4), date(1899, 1, 1), None],
            "timestamp": [moment, fine, None],
            "time": [time(23, 59, 58), time(0), None],
            "duration": [timedelta(hours=30), timedelta(hours=-1), None],
        }
        expected = [
            tuple(columns),
            ("=1+1", 10**15 - 1, 0.1, 1.5, True, datetime(2026, 3, 4), moment, time(23, 59, 58), timedelta(hours=30)),
            (
                " 007 ",
                "1000000000000001",
                "Infinity",
                "12345678901234567.89",
                False,
                "1899-01-01",
                fine.isoformat(),
                time(0),
                "-PT1H",
            ),
            (None,) * 9,
        ]
        self.put_table("a.parquet", columns)
        self.put("b.csv", "int\n5\n")
        self.ingestd()
        self.assertEqual(list(self.sheet().values), [*expected, (None, 5, *[None] * 7)])
        self.ingestd("unload", "b.csv")
        sheet = self.sheet()
        self.assertEqual(list(sheet.values), expected)
        self.assertEqual([sheet["A1"].data_type, sheet["A2"].data_type], ["s", "s"])
        self.assertEqual(
            [sheet["F2"].number_format, sheet["A1"].font.b, sheet.freeze_panes], ["yyyy-mm-dd", True, "A2"]
        )

    def test_replacing_keeps_the_place_unless_someone_has_saved_the_workbook(self) -> None:
        self.configure("format = 'xlsx'")
        for name in "abc":
            self.put(f"{name}.csv", f"id,n\n{name}_x0041_,1\n")
        self.ingestd()
        self.put("b.csv", "id,n,more\nnew,2,x\nnewer,3,y\n")
        self.ingestd()
        rows = [(row[0].replace("_x005F", ""), *row[1:]) for row in self.sheet().values]
        self.assertEqual(rows[1:], [("a_x0041_", 1, None), ("new", 2, "x"), ("newer", 3, "y"), ("c_x0041_", 1, None)])
        self.sheet().parent.save(self.out / PART)
        self.ingestd("unload", "a.csv", code=1, says="another program has saved it")

    def test_what_no_sheet_holds_is_held(self) -> None:
        self.configure("format = 'xlsx'")
        self.put("a.csv", "id\n" + "x" * 32768 + "\n")
        self.put("b.csv", "id\n" + "é" * 32767 + "\n")
        (self.home / "in/c.csv.gz").write_bytes(gzip.compress(b"id\n" + b"x\n" * 1_048_576))
        said = self.ingestd(code=1, says="more than 32767 characters")
        self.assertIn("past Excel's limit of 1048575", said)
        self.assertEqual(list(self.sheet().values), [("id",), ("é" * 32767,)])
