"""A Delta table in the hands of an old `deltalake`."""

from deltalake import DeltaTable
from job import Job


class OldDeltalake(Job):
    def test_it_reads_and_compacts_floats(self) -> None:
        self.configure("format = 'delta'")
        for number in range(2):
            self.put(f"{number}.csv", f"name,price\nx{number},{number}.5\n")
            self.ingestd()
        self.assertEqual(DeltaTable(self.out).optimize.compact()["numFilesRemoved"], 2)
        self.assertEqual(sorted(DeltaTable(self.out).to_pyarrow_table()["price"].to_pylist()), [0.5, 1.5])
