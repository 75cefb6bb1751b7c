"""A stand-in for the XML API of Google Cloud Storage, in memory and open to all: gcs_server.py PORT BUCKET

S3 servers lack its generations, its create-only write and its copy.
"""

import hashlib
import itertools
import re
import sys
import threading
import time
import uuid
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

PAGE = 1000
GENERATIONS = itertools.count(1)


@dataclass
class Blob:
    data: bytes
    generation: int = field(default_factory=lambda: next(GENERATIONS))
    modified: float = field(default_factory=time.time)

    def __post_init__(self) -> None:
        self.etag = f'"{hashlib.md5(self.data).hexdigest()}"'

    def headers(self) -> dict[str, str]:
        modified = formatdate(self.modified, usegmt=True)
        return {"ETag": self.etag, "Last-Modified": modified, "x-goog-generation": str(self.generation)}


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


def xml(root: str, content: str, status: int = 200) -> Reply:
    return Reply(status, f"<?xml version='1.0' encoding='UTF-8'?><{root}>{content}</{root}>".encode())


def error(status: int, code: str) -> Reply:
    return xml("Error", f"<Code>{code}</Code>", status)


class Bucket:
    def __init__(self) -> None:
        self.blobs: dict[str, Blob] = {}
        self.uploads: dict[str, dict[int, bytes]] = {}

    def handle(self, method: str, key: str, query: dict[str, str], headers: dict[str, str], body: bytes) -> Reply:
        if not key:
            return self.listing(query)
        if "uploads" in query or "uploadId" in query:
            return self.multipart(method, key, query, body)
        blob = self.blobs.get(key)
        generation = str(blob.generation if blob else 0)
        if headers.get("x-goog-if-generation-match", generation) != generation:
            return error(412, "PreconditionFailed")
        if method == "PUT":
            return self.put(key, headers.get("x-goog-copy-source"), body)
        if blob is None:
            return error(404, "NoSuchKey")
        if method == "DELETE":
            del self.blobs[key]
            return Reply(204)
        if "range" not in headers:
            return Reply(200, blob.data, blob.headers())
        start, size = int(headers["range"].removeprefix("bytes=").removesuffix("-")), len(blob.data)
        if start >= size:
            return error(416, "InvalidRange")
        return Reply(206, blob.data[start:], blob.headers() | {"Content-Range": f"bytes {start}-{size - 1}/{size}"})

    def put(self, key: str, copy_source: str | None, body: bytes) -> Reply:
        if copy_source:
            source = self.blobs.get(unquote(copy_source).split("/", 1)[1])
            if source is None:
                return error(404, "NoSuchKey")
            body = source.data
        self.blobs[key] = Blob(body)
        return Reply(200, headers=self.blobs[key].headers())

    def multipart(self, method: str, key: str, query: dict[str, str], body: bytes) -> Reply:
        if "uploads" in query:
            upload = uuid.uuid4().hex
            self.uploads[upload] = {}
            return xml("InitiateMultipartUploadResult", f"<UploadId>{upload}</UploadId>")
        if query["uploadId"] not in self.uploads:
            return error(404, "NoSuchUpload")
        if method == "PUT":
            self.uploads[query["uploadId"]][int(query["partNumber"])] = body
            return Reply(200, headers={"ETag": Blob(body).etag})
        parts = self.uploads.pop(query["uploadId"])
        if method == "DELETE":
            return Reply(204)
        self.blobs[key] = Blob(b"".join(parts[int(number)] for number in re.findall(rb"<PartNumber>(\d+)", body)))
        return xml("CompleteMultipartUploadResult", f"<ETag>{self.blobs[key].etag}</ETag>")

    def listing(self, query: dict[str, str]) -> Reply:
        prefix, after = query.get("prefix", ""), bytes.fromhex(query.get("continuation-token", "")).decode()
        items: dict[str, str] = {}
        for key, blob in self.blobs.items():
            if not key.startswith(prefix):
                continue
            if "delimiter" in query and "/" in key[len(prefix) :]:
                folder = key[: key.index("/", len(prefix)) + 1]
                items[folder] = f"<CommonPrefixes><Prefix>{escape(folder)}</Prefix></CommonPrefixes>"
            else:
                modified = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(blob.modified))
                items[key] = (
                    f"<Contents><Key>{escape(key)}</Key><Generation>{blob.generation}</Generation>"
                    f"<LastModified>{modified}</LastModified><ETag>{blob.etag}</ETag>"
                    f"<Size>{len(blob.data)}</Size></Contents>"
                )
        names = sorted(name for name in items if name > after)
        content = "".join(sorted(items[name] for name in names[:PAGE]))
        if len(names) > PAGE:
            content += f"<NextContinuationToken>{names[PAGE - 1].encode().hex()}</NextContinuationToken>"
        return xml("ListBucketResult", content)


def main(port: str, bucket_name: str) -> None:
    bucket, lock = Bucket(), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            url = urlsplit(self.path)
            name, _, key = unquote(url.path)[1:].partition("/")
            query = dict(parse_qsl(url.query, keep_blank_values=True))
            headers = {header.lower(): value for header, value in self.headers.items()}
            length = int(headers.get("content-length", 0))
            body = self.rfile.read(length)
            with lock:
                if name != bucket_name:
                    reply = error(404, "NoSuchBucket")
                elif len(body) < length:
                    reply = error(400, "IncompleteBody")
                else:
                    reply = bucket.handle(self.command, key, query, headers, body)
            self.send_response_only(reply.status)
            for header, value in (reply.headers | {"Content-Length": str(len(reply.body))}).items():
                self.send_header(header, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(reply.body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
