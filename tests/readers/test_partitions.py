"""`partition_by`, read back by DuckDB, pyarrow and Polars."""

import subprocess

import duckdb
import polars
from job import Job, Row
from pyarrow import dataset, schema

ODD = [
    "a",
    "A",
    None,
    "..",
    ".",
    "../../x",
    "/",
    "a\\b",
    "_x",
    ".x",
    "a=b",
    "50%",
    "%41",
    " a ",
    "a+b",
    "é",
    "日本",
]
ODD += ["NULL", "line\nbreak", "x.parquet", "*", "1.5"]


class Partitions(Job):
    def rows(self, partitioning: object = "hive") -> list[Row]:
        files = f"{self.out}/**/*.parquet"
        found = [
            duckdb.read_parquet(files, hive_partitioning=True, union_by_name=True).to_arrow_table().to_pylist(),
            dataset.dataset(self.out, partitioning=partitioning).to_table().to_pylist(),
            polars.read_parquet(files, hive_partitioning=True).to_dicts(),
        ]
        first, *others = (sorted(rows, key=lambda row: row["id"]) for rows in found)
        for other in others:
            self.assertEqual(len(other), len(first))
            for rows in zip(first, other, strict=True):
                self.assertEqual(*rows)
        return first

    def test_odd_values_stay_inside_and_read_back(self) -> None:
        self.configure("partition_by = ['the key', 'YEAR']")
        rows = [{"id": number, "The Key": key, "year": 2025 + number % 2} for number, key in enumerate(ODD * 2)]
        self.put_rows("a.jsonl", rows)
        self.ingestd()
        self.assertEqual(self.rows(), rows)
        self.put_rows("b.jsonl", [rows[0] | {"The Key": ""}])
        self.ingestd(code=1, says="has an empty text")
        self.assertEqual({len(file.relative_to(self.out).parts) for file in self.home.rglob("*.parquet")}, {3})

    def test_replacing_and_unloading_reach_every_partition(self) -> None:
        self.configure("partition_by = 'k'")
        for name, text in {"a": "1,x\n2,y\n", "b": "3,y\n4,z\n5,x\n", "c": "6,x\n7,y\n"}.items():
            self.put(f"{name}.csv", "id,k\n" + text)
        self.ingestd()
        self.lose_state()
        self.put("b.csv", "id,k\n8,x\n9,new\n")
        self.ingestd()
        self.assertEqual([f"{row['id']}{row['k']}" for row in self.rows()], ["1x", "2y", "6x", "7y", "8x", "9new"])
        self.assertEqual(polars.read_parquet(self.out / "k=x/part-0000000001.parquet")["id"].to_list(), [1, 8, 6])
        self.ingestd("unload", "a.csv")
        self.put("c.csv", "id,k\n10,z\n")
        self.ingestd()
        self.assertEqual([f"{row['id']}{row['k']}" for row in self.rows()], ["8x", "9new", "10z"])

    def test_a_snapshot_drops_the_partitions_that_it_no_longer_has(self) -> None:
        self.configure("partition_by = 'k'\nmode = 'snapshot'\nmax_shrink = '100%'")
        # pyarrow cannot guess a type where the only partition is the null one.
        typed = dataset.partitioning(schema({"k": "string"}), flavor="hive")
        for keys in ["xy", "yz", "", "x"]:
            self.put("a.csv", "id,k\n" + "".join(f"{number},{key}\n" for number, key in enumerate(keys)))
            self.ingestd()
            self.assertEqual("".join(row["k"] for row in self.rows(typed)), keys)
            self.assertEqual(len(list(self.out.rglob("*.parquet"))), max(len(keys), 1))

    def test_many_partitions_need_few_open_files_and_keep_their_rows_in_order(self) -> None:
        self.configure("partition_by = 'k'")
        self.put("a.csv", "id,k,pad\n" + "".join(f"{n},{n // 20000 and n % 150},{'x' * 80}\n" for n in range(100000)))
        subprocess.run(["prlimit", "--nofile=64", *self.command()], cwd=self.home, check=True, capture_output=True)
        ids = polars.read_parquet(self.out / "k=0/*.parquet")["id"].to_list()
        self.assertEqual(ids, [n for n in range(100000) if n < 20000 or n % 150 == 0])
        self.assertEqual([row["id"] for row in self.rows()], list(range(100000)))

    def test_a_file_that_cannot_be_partitioned_is_held_and_the_others_load(self) -> None:
        self.configure("partition_by = 'k'")
        self.put("a.csv", "id,k\n1,a\n2," + "x" * 300 + "\n")
        self.put("b.csv", "id,k\n" + "".join(f"{n},v{n}\n" for n in range(10001)))
        self.put("c.csv", "id,k\n1,__HIVE_DEFAULT_PARTITION__\n")
        self.put("d.csv", "id,k\n1,fine\n")
        said = self.ingestd(code=1)
        for words in ["too long for a folder's name", "more than 10000 partitions", "take for a null"]:
            self.assertIn(words, said)
        self.assertEqual(self.rows(), [{"id": 1, "k": "fine"}])

    def test_wrong_columns_are_named(self) -> None:
        self.put("a.csv", "id,k\n1,a\n")
        for columns, code, words in [
            ("'region'", 1, 'names "region", which is not among the columns: "id", "k"'),
            ("['id', 'k']", 1, "leaves none for the files"),
            ("'_sheet'", 78, "cannot name folders"),
            ("'k'", 0, ""),
            ("'id'", 1, 'was written with [sink] partition_by = ["k"]'),
        ]:
            self.configure(f"partition_by = {columns}")
            self.ingestd(code=code, says=words)
