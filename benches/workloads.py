"""What is timed, and how each peer does it."""

from collections.abc import Callable
from dataclasses import dataclass, field

DUCKDB_CSV = "read_csv('{files}')"
CLICKHOUSE_CSV = "file('{files}', CSVWithNames)"
POLARS_CSV = "pl.scan_csv(files, try_parse_dates=True)"
CSV = {"duckdb": DUCKDB_CSV, "polars": POLARS_CSV, "clickhouse": CLICKHOUSE_CSV}
JSON_LINES = {"duckdb": "read_json('{files}')", "polars": "pl.scan_ndjson(files)"}
ARROW_CSV = "ds.dataset(folder, format='csv').scanner().to_reader()"
MANY_CSV = {"clickhouse": CLICKHOUSE_CSV, "pyarrow": ARROW_CSV}
ON_S3 = {
    "polars": "pl.scan_csv(files, try_parse_dates=True, storage_options=s3)",
    "clickhouse": "s3('{endpoint}/{key}', '{access_key_id}', '{secret_access_key}', 'CSVWithNames')",
}
# JSON has no dates, and Polars does not look for them.
POLARS_DATES = ".with_columns(pl.col('placed').str.to_datetime(), pl.col('due').str.to_date())"
RECIPE = """
[transform]
recipe = '''
trim :note
uppercase :note
find-and-replace :sku 's/^SKU-0*//'
split-to-columns :note ' '
parse-as-simple-date :due 'dd.MM.yyyy'
set-column :total exp:{ price * quantity }
filter-row exp:{ quantity < 5 }
hash :sku 'SHA-256' true
rename :customer :customer_id
drop :note
'''
"""
# Ten checks, of every kind. All rows pass, so the output is that of the workload `csv`.
CHECKS = """
[checks]
id = { unique = true }
customer = { references = { url = "customers.csv", column = "id" } }
placed = { required = true }
due = { min = 2026-01-01 }
country = { one_of = ["DE", "FR", "US", "CN", "BR", "IN", "JP", "GB"] }
sku = { required = true, pattern = 'SKU-[0-9A-F]{8}' }
quantity = { min = 1 }
price = { min = 0, max = 100000 }
"""
DUCKDB_RECIPE = """(
    SELECT id, customer AS customer_id, placed, strptime(due, '%d.%m.%Y') AS due, country,
        sha256(regexp_replace(sku, '^SKU-0*', '')) AS sku, quantity, price, discount, paid,
        words[1] AS note_1, words[2] AS note_2, words[3] AS note_3, price * quantity AS total
    FROM (SELECT *, string_split(upper(trim(note)), ' ') AS words FROM read_csv('{files}', types={{'due': 'VARCHAR'}}))
    WHERE NOT quantity < 5
)"""
# Polars has no SHA-256 of its own, so the hash is that of its plug-in polars-hash.
POLARS_RECIPE = """(
    pl.scan_csv(files, schema_overrides={'placed': pl.Datetime})
    .with_columns(
        pl.col('note').str.strip_chars().str.to_uppercase().str.split_exact(' ', 2)
            .struct.rename_fields(['note_1', 'note_2', 'note_3']),
        pl.col('sku').str.replace('^SKU-0*', ''),
        pl.col('due').str.to_datetime('%d.%m.%Y', time_zone='UTC'),
        total=pl.col('price') * pl.col('quantity'),
    )
    .filter(~(pl.col('quantity') < 5))
    .with_columns(pl.col('sku').chash.sha2_256())
    .rename({'customer': 'customer_id'})
    .unnest('note')
)"""
GROUP_BY = """
[transform]
recipe = "group-by :due,:quantity count() as :orders sum(:customer) as :total max(:price) as :highest"
"""
GROUPS = (
    "(SELECT due, quantity, count(*) AS orders, sum(customer) AS total, max(price) AS highest FROM {} GROUP BY ALL)"
)
POLARS_GROUPS = """.group_by('due', 'quantity').agg(
    orders=pl.len(), total=pl.col('customer').sum(), highest=pl.col('price').max()
)"""


def in_encoding(encoding: str) -> dict[str, str]:
    return {
        "pyarrow": f"csv.open_csv(path, csv.ReadOptions(encoding='{encoding}'))",
        "polars": f"pl.read_csv(path, encoding='{encoding}', try_parse_dates=True).lazy()",
    }


def customers() -> str:
    return "id\n" + "".join(f"{number}\n" for number in range(500_000))


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    data: str
    # For each peer, the expression that reads the input: SQL for the databases, Python for the libraries.
    peers: dict[str, str] = field(default_factory=dict)
    # The keys of [read], and any tables after it.
    read: str = ""
    # The files that lie beside the job, by name.
    files: dict[str, Callable[[], str]] = field(default_factory=dict)
    # parquet, csv, jsonl or delta; or the command, preview or profile.
    output: str = "parquet"
    partition_by: str = ""
    # The format of a second sink.
    second_output: str = ""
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
    # DuckDB, Polars and ClickHouse read no XML.
    Workload(
        "xml",
        "XML, 500,000 records",
        "xml",
        {
            "pandas": "pd.read_xml(path, parse_dates=['placed', 'due'])",
            "lxml": "etree.iterparse(path, tag='order')",
        },
    ),
    Workload("xlsx", "xlsx, 200,000 rows", "xlsx", {"polars": "pl.read_excel(path).lazy()"}),
    Workload("s3-large", "MinIO, one 400 MB CSV", "orders", ON_S3, server="minio"),
    Workload("s3-small", "MinIO, 2,000 small files", "small-2000", ON_S3, server="minio"),
    Workload("ftp", "FTP, 1,000 small files", "small-1000", MANY_CSV, server="vsftpd"),
    Workload("ftp-slow", "The same with 20 ms of delay", "small-1000", MANY_CSV, server="vsftpd", delay_ms=20),
    Workload("sftp", "SFTP, 1,000 small files", "small-1000", MANY_CSV, server="openssh"),
    Workload("sftp-slow", "The same with 20 ms of delay", "small-1000", MANY_CSV, server="openssh", delay_ms=20),
    Workload(
        "postgres",
        "PostgreSQL, 4 million rows",
        "orders",
        {"connectorx": "cx.read_sql(url, 'SELECT * FROM orders', return_type='arrow')", "adbc": "SELECT * FROM orders"},
        server="postgres",
    ),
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
    Workload(
        "recipe",
        "A recipe of ten steps on a 400 MB CSV",
        "untidy",
        {"duckdb": DUCKDB_RECIPE, "polars": POLARS_RECIPE},
        read=RECIPE,
    ),
    Workload("lineitem", "TPC-H `lineitem`, 380 MB of CSV", "lineitem", CSV),
    Workload("floats", "Ten columns of 17-digit floats", "floats", CSV),
    Workload("unique-text", "Text that never repeats: ids, addresses, URLs", "unique-text", CSV),
    Workload(
        "flights",
        "Flight records, small integers with `NA`",
        "flights",
        {
            "duckdb": "read_csv('{files}', nullstr='NA')",
            "polars": "pl.scan_csv(files, try_parse_dates=True, null_values='NA')",
        },
    ),
    Workload("nested", "Nested JSON Lines", "nested", JSON_LINES),
    Workload("sensors", "Sensor readings, with milliseconds and an offset", "sensors", CSV),
    Workload("survey", "A survey of 120 digits, a quarter left blank", "survey", CSV),
    Workload("log", "A JSON log with escapes", "log", JSON_LINES),
    Workload(
        "group-by",
        "`group-by` into 18,250 groups",
        "orders",
        {
            "duckdb": GROUPS.format(DUCKDB_CSV),
            "clickhouse": GROUPS.format(CLICKHOUSE_CSV),
            "polars": POLARS_CSV + POLARS_GROUPS,
        },
        read=GROUP_BY,
    ),
    Workload(
        "many-groups",
        "`group-by` into 4 million groups",
        "orders",
        {"duckdb": f"(SELECT id, count(*) AS orders, max(note) AS note FROM {DUCKDB_CSV} GROUP BY ALL)"},
        read="[transform]\nrecipe = 'group-by :id count() as :orders max(:note) as :note'",
    ),
    Workload(
        "deduplicate",
        "`deduplicate` of 4 million different rows",
        "orders",
        {"duckdb": f"(SELECT DISTINCT * FROM {DUCKDB_CSV})", "polars": POLARS_CSV + ".unique(maintain_order=True)"},
        read="[transform]\nrecipe = 'deduplicate'",
    ),
    Workload("gzips", "Eight gzip files", "gzips", CSV),
    Workload("checks", "Ten checks on the 400 MB CSV", "orders", read=CHECKS, files={"customers.csv": customers}),
    Workload("two-sinks", "The 400 MB CSV to Parquet and to Delta Lake", "orders", second_output="delta"),
    Workload("to-csv", "CSV to CSV", "orders", CSV, output="csv"),
    Workload("to-jsonl", "CSV to JSON Lines", "orders", CSV, output="jsonl"),
    Workload("partition-8", "400 MB CSV into 8 partitions", "orders", {"duckdb": DUCKDB_CSV}, partition_by="country"),
    Workload("partition-365", "The same into 365 partitions", "orders", {"duckdb": DUCKDB_CSV}, partition_by="due"),
    Workload(
        "partition-small",
        "5,000 small files into 8 partitions",
        "small-5000",
        {"duckdb": DUCKDB_CSV},
        partition_by="country",
    ),
    Workload("delta", "400 MB CSV to Delta Lake", "orders", {"deltalake": ARROW_CSV}, output="delta"),
    Workload("delta-small", "5,000 small files to Delta Lake", "small-5000", {"deltalake": ARROW_CSV}, output="delta"),
    Workload("preview", "`preview` of the 400 MB CSV", "orders", CSV, output="preview"),
    Workload(
        "profile",
        "`profile` of the 400 MB CSV",
        "orders",
        {"duckdb": DUCKDB_CSV, "polars": POLARS_CSV},
        output="profile",
    ),
]
