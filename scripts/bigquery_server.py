"""A stand-in for BigQuery's REST API, version 2, with DuckDB behind it: bigquery_server.py PORT

Its pages are short, and each job is not complete when it is first asked for. The tests drive it through three calls of
its own, each a POST below /test/DATASET: `sql` runs statements, `fail` makes the next calls fail for the given reasons,
and `billed` answers with the number of jobs that have run.
"""

import base64
import json
import math
import re
import sys
import threading
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import duckdb
import pyarrow as pa

Json = dict[str, Any]
PAGE_ROWS = 500
LOCATION = "EU"
# What each query is said to scan.
SCANNED_BYTES = 20_000_000
STATUSES = {"notFound": 404, "duplicate": 409, "rateLimitExceeded": 403, "backendError": 503, "authError": 401}
TYPES = [
    (pa.types.is_boolean, "BOOLEAN"),
    (pa.types.is_integer, "INTEGER"),
    (pa.types.is_floating, "FLOAT"),
    (pa.types.is_date, "DATE"),
    (pa.types.is_time, "TIME"),
    (pa.types.is_binary, "BYTES"),
    (pa.types.is_struct, "RECORD"),
    (lambda kind: pa.types.is_decimal(kind) and kind.scale <= 9, "NUMERIC"),
    (pa.types.is_decimal, "BIGNUMERIC"),
    (lambda kind: pa.types.is_timestamp(kind) and kind.tz, "TIMESTAMP"),
    (pa.types.is_timestamp, "DATETIME"),
]


class ApiError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        self.status = STATUSES.get(reason, 400)
        self.body = {"error": {"code": self.status, "message": message, "errors": [{"reason": reason}]}}


def schema_field(name: str, kind: pa.DataType) -> Json:
    if pa.types.is_list(kind):
        return schema_field(name, kind.value_type) | {"mode": "REPEATED"}
    members = {"fields": [schema_field(own.name, own.type) for own in kind]} if pa.types.is_struct(kind) else {}
    own_type = next((word for is_it, word in TYPES if is_it(kind)), "STRING")
    return {"name": name, "type": own_type, "mode": "NULLABLE"} | members


def schema(table: pa.Table) -> Json:
    return {"fields": [schema_field(own.name, own.type) for own in table.schema]}


def spelled(value: object, in_micros: bool) -> object:
    match value:
        case None:
            return None
        case list():
            return [{"v": spelled(item, in_micros)} for item in value]
        case dict():
            return {"f": [{"v": spelled(member, in_micros)} for member in value.values()]}
        case bool():
            return str(value).lower()
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case Decimal():
            return re.sub(r"\.0*$|(\.\d*?[1-9])0+$", r"\1", f"{value:f}")
        case bytes():
            return base64.b64encode(value).decode()
        case datetime() if value.tzinfo:
            micros = (value - datetime.fromtimestamp(0, value.tzinfo)) // timedelta(microseconds=1)
            return str(micros) if in_micros else f"{micros / 1e6:E}"
        case date() | time():
            return value.isoformat()
        case _:
            return str(value)


def page(table: pa.Table, query: dict[str, str]) -> Json:
    start = int(query.get("pageToken", "at0").removeprefix("at"))
    count = min(int(query.get("maxResults", PAGE_ROWS)), PAGE_ROWS)
    in_micros = query.get("formatOptions.useInt64Timestamp", "").lower() == "true"
    rows = [spelled(row, in_micros) for row in table.slice(start, count).to_pylist()]
    token = {"pageToken": f"at{start + count}"} if count and start + count < len(table) else {}
    return {"totalRows": str(len(table))} | ({"rows": rows} if rows else {}) | token


@dataclass
class Job:
    resource: Json
    result: pa.Table
    was_asked_for: bool = False


@dataclass
class Service:
    database: duckdb.DuckDBPyConnection
    jobs: dict[str, Job] = field(default_factory=dict)
    # These three go by dataset.
    billed: Counter[str] = field(default_factory=Counter)
    versions: Counter[str] = field(default_factory=Counter)
    failures: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def select(self, dataset: str, sql: str, values: list[object]) -> pa.Table:
        try:
            self.database.execute(f'CREATE SCHEMA IF NOT EXISTS "{dataset}"; USE memory."{dataset}"')
            return self.database.execute(sql, values).to_arrow_table()
        except duckdb.CatalogException as error:
            raise ApiError("notFound", f"Not found: Table project:{dataset}: {error}") from error
        except duckdb.Error as error:
            raise ApiError("invalidQuery", str(error)) from error

    def fail_if_told(self, dataset: str) -> None:
        if self.failures[dataset] and (reason := self.failures[dataset].pop(0)) != "ok":
            raise ApiError(reason, f"Told to fail: {reason}")

    def for_tests(self, dataset: str, call: str, body: str) -> Json:
        if call == "sql":
            self.select(dataset, body, [])
            self.versions[dataset] += 1
        elif call == "fail":
            self.failures[dataset] = body.split()
        return {"billed": self.billed[dataset]}

    def table(self, dataset: str, name: str, wants_rows: bool, query: dict[str, str]) -> Json:
        self.fail_if_told(dataset)
        table = self.select(dataset, f'FROM "{name}"', [])
        is_view = len(
            self.select(dataset, "FROM duckdb_views() WHERE schema_name = ? AND view_name = ?", [dataset, name])
        )
        about = {"type": "VIEW" if is_view else "TABLE", "lastModifiedTime": str(self.versions[dataset])}
        reference = {"projectId": "project", "datasetId": dataset, "tableId": name}
        return page(table, query) if wants_rows else about | {"tableReference": reference, "schema": schema(table)}

    def insert(self, job: Json) -> Json:
        configuration, name = job["configuration"], job.get("jobReference", {}).get("jobId", uuid.uuid4().hex)
        own = configuration["query"]
        dataset, kind = own["defaultDataset"]["datasetId"], duckdb.extract_statements(own["query"])[0].type.name
        if name in self.jobs:
            raise ApiError("duplicate", f"Already Exists: Job {name}")
        if own.get("useLegacySql", True):
            raise ApiError("invalidQuery", "This is not legacy SQL")
        readers = {"INT64": int, "NUMERIC": Decimal, "STRING": str}
        parameters = own.get("queryParameters", [])
        values = [readers[one["parameterType"]["type"]](one["parameterValue"]["value"]) for one in parameters]
        is_dry = configuration.get("dryRun", False)
        if not is_dry and int(own.get("maximumBytesBilled", SCANNED_BYTES)) < SCANNED_BYTES:
            raise ApiError("bytesBilledLimitExceeded", "Query exceeded limit for bytes billed")
        result = pa.table({}) if is_dry and kind != "SELECT" else self.select(dataset, own["query"], values)
        statistics = {"statementType": kind, "totalBytesProcessed": str(SCANNED_BYTES), "schema": schema(result)}
        reference = {"projectId": "project", "jobId": name, "location": LOCATION}
        job |= {"jobReference": reference, "statistics": {"query": statistics}, "status": {"state": "RUNNING"}}
        if not is_dry:
            self.jobs[name] = Job(job, result)
            self.billed[dataset] += 1
        # After the work, as when only the answer is lost.
        self.fail_if_told(dataset)
        return job

    def results(self, job: Job, query: dict[str, str]) -> Json:
        self.fail_if_told(job.resource["configuration"]["query"]["defaultDataset"]["datasetId"])
        job.resource["status"] = {"state": "DONE" if job.was_asked_for else "RUNNING"}
        answer = {"jobReference": job.resource["jobReference"], "jobComplete": job.was_asked_for}
        if not job.was_asked_for:
            job.was_asked_for = True
            return answer
        return answer | {"schema": schema(job.result)} | page(job.result, query)

    def handle(self, path: list[str], query: dict[str, str], body: str, has_token: bool) -> Json:
        match path:
            case ["test", dataset, call]:
                return self.for_tests(dataset, call, body)
            case _ if not has_token:
                raise ApiError("authError", "Request is missing required authentication credential")
            case ["bigquery", "v2", "projects", _, "datasets", dataset, "tables", name, *data]:
                return self.table(dataset, name, bool(data), query)
            case ["bigquery", "v2", "projects", _, "jobs"]:
                return self.insert(json.loads(body))
            case ["bigquery", "v2", "projects", _, call, name] if (
                name in self.jobs and query.get("location") == LOCATION
            ):
                return self.results(self.jobs[name], query) if call == "queries" else self.jobs[name].resource
            case _:
                raise ApiError("notFound", f"Not found: {'/'.join(path)}")


SERVICE = Service(duckdb.connect(config={"autoinstall_known_extensions": False, "enable_external_access": False}))
LOCK = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self) -> None:
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path = [unquote(part) for part in url.path.split("/")[1:]]
        has_token = len(self.headers.get("Authorization", "").removeprefix("Bearer").strip()) > 0
        try:
            with LOCK:
                status, reply = 200, SERVICE.handle(path, dict(parse_qsl(url.query)), body, has_token)
        except ApiError as error:
            status, reply = error.status, error.body
        text = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = answer


if __name__ == "__main__":
    SERVICE.database.execute("SET TimeZone = 'UTC'")
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
