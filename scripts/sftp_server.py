"""An SFTP server for tests: sftp_server.py PORT FOLDER USER PASSWORD HOST_KEY [BITS]

OpenSSH checks passwords only for system accounts, so password logins are tested here. The user
`expired` is asked for a new password, and `slow` gets a banner and a wait. With BITS the only
key exchange is a group exchange, and the server's only group has that size.

The start of a name makes the server treat it as some other servers do:

extended, bare  is listed with extended attributes, or with none
once            is removed when it is read
mailbox         is removed when a download closes it; once missing, it gets a plain failure
mailbox-early   the same, but is removed when it is read, and then FSTAT and CLOSE fail too
shy             gets a plain failure for every STAT and FSTAT
mina            gets status 10 if it is missing, and status 11 for MKDIR if it exists
terse, mute     gets a status without a language tag, or without a message either, if it is missing
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from typing import BinaryIO, cast

import asyncssh
from asyncssh import kex_dh
from asyncssh.packet import String, UInt32


class RawStatus(asyncssh.SFTPError):
    """Is sent as it is, whatever the protocol's version allows."""

    def __init__(self, code: int, *fields: str) -> None:
        super().__init__(code, "")
        self.fields = fields

    def encode(self, version: int) -> bytes:
        return UInt32(self.code) + b"".join(map(String, self.fields))


def is_named(path: bytes, *starts: str) -> bool:
    return os.fsdecode(os.path.basename(path)).startswith(starts)


def path_of(file_obj: object) -> bytes:
    return os.fsencode(cast(BinaryIO, file_obj).name)


def fail_if_hidden(path: bytes) -> None:
    if is_named(path, "shy") or (is_named(path, "mailbox") and not os.path.exists(path)):
        raise asyncssh.SFTPFailure("Failure")
    if is_named(path, "mina") and not os.path.exists(path):
        raise RawStatus(10, "No such path", "en")
    if is_named(path, "terse", "mute") and not os.path.exists(path):
        raise RawStatus(2, "No such file") if is_named(path, "terse") else RawStatus(2)


class Files(asyncssh.SFTPServer):
    async def scandir(self, path: bytes) -> AsyncIterator["asyncssh.SFTPName[bytes]"]:
        fail_if_hidden(self.map_path(path))
        async for name in super().scandir(path):
            if os.fsdecode(name.filename).startswith("extended"):
                name.attrs.extended = [(b"note@example.com", b"1")]
            if os.fsdecode(name.filename).startswith("bare"):
                name.attrs = asyncssh.SFTPAttrs()
            yield name

    def mkdir(self, path: bytes, attrs: asyncssh.SFTPAttrs) -> None:
        if is_named(path, "mina") and os.path.exists(self.map_path(path)):
            raise RawStatus(11, "File already exists", "en")
        super().mkdir(path, attrs)

    def stat(self, path: bytes) -> os.stat_result:
        fail_if_hidden(self.map_path(path))
        return cast(os.stat_result, super().stat(path))

    def fstat(self, file_obj: object) -> os.stat_result:
        fail_if_hidden(path_of(file_obj))
        return cast(os.stat_result, super().fstat(file_obj))

    def read(self, file_obj: object, offset: int, size: int) -> bytes:
        if is_named(path_of(file_obj), "once", "mailbox-early") and os.path.exists(path_of(file_obj)):
            os.remove(path_of(file_obj))
        return cast(bytes, super().read(file_obj, offset, size))

    def close(self, file_obj: object) -> None:
        is_download = not cast(BinaryIO, file_obj).writable()
        super().close(file_obj)
        if is_download and is_named(path_of(file_obj), "mailbox"):
            fail_if_hidden(path_of(file_obj))
            os.remove(path_of(file_obj))


async def main(port: str, folder: str, user: str, secret: str, host_key: str, bits: str = "") -> None:
    if bits:
        # AsyncSSH has no option for this.
        vars(kex_dh)["_dh_gex_groups"] = [group for group in kex_dh._dh_gex_groups if group[0] == int(bits)]

    class Login(asyncssh.SSHServer):
        def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
            self.connection = conn

        def password_auth_supported(self) -> bool:
            return True

        async def validate_password(self, username: str, password: str) -> bool:
            if username == "expired":
                raise asyncssh.PasswordChangeRequired("Your password has expired")
            if username == "slow":
                self.connection.send_auth_banner("Checking")
                await asyncio.sleep(4)
            return username in {user, "slow"} and password == secret

    server = await asyncssh.listen(
        "127.0.0.1",
        int(port),
        server_factory=Login,
        kex_algs=["diffie-hellman-group-exchange-sha256"] if bits else (),
        server_host_keys=[host_key],
        sftp_factory=lambda channel: Files(channel, chroot=folder.encode()),
    )
    await server.wait_closed()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
