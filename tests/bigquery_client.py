"""Reads from the stand-in for BigQuery with Google's own client: bigquery_client.py ENDPOINT DATASET"""

import sys
from datetime import UTC, date, datetime
from decimal import Decimal

from google.api_core.exceptions import NotFound
from google.cloud import bigquery
from google.oauth2.credentials import Credentials

endpoint, dataset = sys.argv[1:]
credentials = Credentials("token")  # type: ignore[no-untyped-call]
client = bigquery.Client("project", credentials, client_options={"api_endpoint": endpoint})
assert [row.id for row in client.list_rows(f"project.{dataset}.orders")] == [f"x{n}" for n in range(1200)]
try:
    client.get_table(f"project.{dataset}.absent")
    sys.exit("a table that does not exist was found")
except NotFound:
    pass

config = bigquery.QueryJobConfig(
    default_dataset=f"project.{dataset}", query_parameters=[bigquery.ScalarQueryParameter(None, "INT64", 7)]
)
query = """
    SELECT ? AS n, 1.25::decimal(38, 9) AS price, timestamptz '2026-03-01 06:00:00.000001+00' AS placed,
        [{'due': date '2026-03-01', 'raw': '\\xFF'::blob}] AS parts, NULL::text AS note FROM orders
"""
rows = list(client.query(query, config).result())
assert len(rows) == 1200
parts = [{"due": date(2026, 3, 1), "raw": b"\xff"}]
assert rows[-1].values() == (7, Decimal("1.25"), datetime(2026, 3, 1, 6, 0, 0, 1, UTC), parts, None), rows[-1]

config.dry_run = True
dry = client.query(query, config)
assert (dry.statement_type, dry.total_bytes_processed, len(dry.schema or [])) == ("SELECT", 20_000_000, 5)
