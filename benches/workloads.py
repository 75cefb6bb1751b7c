"""What is timed, and how each peer does it."""

from dataclasses import dataclass, field

DUCKDB_CSV = "read_csv('{files}')"
CLICKHOUSE_CSV = "file('{files}', CSVWithNames)"
POLARS_CSV = "pl.scan_csv(files, try_parse_dates=True)"
CSV = {"duckdb": DUCKDB_CSV, "polars": POLARS_CSV, "clickhouse": CLICKHOUSE_CSV}
MANY_CSV = {"clickhouse": CLICKHOUSE_CSV, "pyarrow": "ds.dataset(folder, format='csv').scanner().to_reader()"}
ON_S3 = {
    "polars": "pl.scan_csv(files, try_parse_dates=True, storage_options=s3)",
    "clickhouse": "s3('{endpoint}/{key}', '{access_key_id}', '{secret_access_key}', 'CSVWithNames')",
}
# JSON has no dates, and Polars does not look for them.
POLARS_DATES = ".with_columns(pl.col('placed').str.to_datetime(), pl.col('due').str.to_date())"


def in_encoding(encoding: str) -> dict[str, str]:
    return {
        "pyarrow": f"csv.open_csv(path, csv.ReadOptions(encoding='{encoding}'))",
        "polars": f"pl.read_csv(path, encoding='{encoding}', try_parse_dates=True).lazy()",
    }


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    data: str
    # For each peer, the expression that reads the input: SQL for the databases, Python for the libraries.
    peers: dict[str, str] = field(default_factory=dict)
    read: str = ""
    # parquet, csv or jsonl; or the command, preview or profile.
    output: str = "parquet"
    server: str = ""
    delay_ms: int = 0


WORKLOADS = [
    Workload("csv", "CSV, 400 MB, mixed types", "orders", CSV),
    Workload("wide", "CSV, 200 quoted text columns", "wide", CSV),
    Workload("small", "5,000 files of 100 rows", "small-5000", MANY_CSV),
    Workload("gb18030", "GB18030 CSV", "gb18030", in_encoding("gb18030"), read="encoding = 'gb18030'"),
    Workload("gzip", "gzip CSV", "gzip", CSV),
    Workload(
        "jsonl",
        "JSON Lines",
        "jsonl",
        {"duckdb": "read_json('{files}')", "polars": "pl.scan_ndjson(files)" + POLARS_DATES},
    ),
    Workload("xlsx", "xlsx, 200,000 rows", "xlsx", {"polars": "pl.read_excel(path).lazy()"}),
    Workload("s3-large", "MinIO, one 400 MB CSV", "orders", ON_S3, server="minio"),
    Workload("s3-small", "MinIO, 2,000 small files", "small-2000", ON_S3, server="minio"),
    Workload("ftp", "FTP, 1,000 small files", "small-1000", MANY_CSV, server="vsftpd"),
    Workload("ftp-slow", "The same with 20 ms of delay", "small-1000", MANY_CSV, server="vsftpd", delay_ms=20),
    Workload("sftp", "SFTP, 1,000 small files", "small-1000", MANY_CSV, server="openssh"),
    Workload("sftp-slow", "The same with 20 ms of delay", "small-1000", MANY_CSV, server="openssh", delay_ms=20),
    Workload(
        "parquet",
        "Parquet",
        "parquet",
        {"duckdb": "read_parquet('{files}')", "polars": "pl.scan_parquet(files)", "clickhouse": "file('{files}')"},
    ),
    Workload("avro", "Avro", "avro", {"polars": "pl.read_avro(path).lazy()", "clickhouse": "file('{files}', Avro)"}),
    Workload(
        "json",
        "JSON array",
        "json",
        {"duckdb": "read_json('{files}')", "polars": "pl.read_json(path).lazy()" + POLARS_DATES},
    ),
    Workload(
        "utf16", "UTF-16 CSV", "utf16", in_encoding("utf-16") | {"duckdb": "read_csv('{files}', encoding='utf-16')"}
    ),
    Workload(
        "escape",
        "CSV with backslash escapes",
        "escape",
        {
            "duckdb": "read_csv('{files}', escape='\\')",
            "pyarrow": "csv.open_csv(path, parse_options=csv.ParseOptions(escape_char='\\\\'))",
        },
        read="escape = '\\'",
    ),
    Workload(
        "multi",
        "A delimiter of three characters",
        "multi",
        {"duckdb": "read_csv('{files}', delim='|~|')"},
        read="delimiter = '|~|'",
    ),
    Workload("long-text", "Long quoted text with line breaks", "long-text", CSV),
    Workload(
        "late-type",
        "A type that changes in the last row",
        "late-type",
        # Polars can also look at every row, but takes thirty times as long as DuckDB.
        {"duckdb": "read_csv('{files}', sample_size=-1)"},
    ),
    Workload("to-csv", "CSV to CSV", "orders", CSV, output="csv"),
    Workload("to-jsonl", "CSV to JSON Lines", "orders", CSV, output="jsonl"),
    Workload("preview", "`preview` of the 400 MB CSV", "orders", CSV, output="preview"),
    Workload(
        "profile",
        "`profile` of the 400 MB CSV",
        "orders",
        {"duckdb": DUCKDB_CSV, "polars": POLARS_CSV},
        output="profile",
    ),
]
