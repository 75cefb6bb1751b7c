"""An FTP server for tests: ftp_server.py PORT FOLDER USER PASSWORD mlsd|windows

`windows` acts as IIS does: no MLSD, DOS listings in local time, and no rename onto an existing file.
A file whose name starts with `once` is removed when it has been downloaded.
"""

import errno
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import ClassVar

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer

ZONE_OFFSET = -(3 * 3600 + 1800)


class WindowsFiles(AbstractedFS):  # type: ignore[misc]
    def format_list(self, basedir: str, listing: Iterable[str], ignore_err: bool = True) -> Iterator[bytes]:
        for name in listing:
            path = os.path.join(basedir, name)
            try:
                status = os.stat(path)
            except OSError:
                continue
            when = time.strftime("%m-%d-%y  %I:%M%p", time.gmtime(status.st_mtime + ZONE_OFFSET))
            size = "      <DIR>         " if os.path.isdir(path) else f"{status.st_size:20}"
            yield f"{when} {size} {name}\r\n".encode()

    def rename(self, src: str, dst: str) -> None:
        if os.path.exists(dst):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        os.rename(src, dst)


class Handler(FTPHandler):  # type: ignore[misc]
    def on_file_sent(self, file: str) -> None:
        if os.path.basename(file).startswith("once"):
            os.remove(file)


class WindowsHandler(Handler):
    abstracted_fs = WindowsFiles
    proto_cmds: ClassVar = {verb: spec for verb, spec in FTPHandler.proto_cmds.items() if not verb.startswith("MLS")}


def main(port: str, folder: str, user: str, password: str, style: str) -> None:
    logging.basicConfig(level=logging.WARNING)
    handler = {"mlsd": Handler, "windows": WindowsHandler}[style]
    handler.authorizer = DummyAuthorizer()
    handler.authorizer.add_user(user, password, folder, perm="elradfmwMT")
    handler.auth_failed_timeout = 0.01
    FTPServer(("127.0.0.1", int(port)), handler).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
