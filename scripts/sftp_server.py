"""An SFTP server for tests: sftp_server.py PORT FOLDER USER PASSWORD HOST_KEY

OpenSSH checks passwords only for system accounts, so password logins are tested here.
"""

import asyncio
import sys

import asyncssh


async def main(port: str, folder: str, user: str, secret: str, host_key: str) -> None:
    class Login(asyncssh.SSHServer):
        def password_auth_supported(self) -> bool:
            return True

        def validate_password(self, username: str, password: str) -> bool:
            return (username, password) == (user, secret)

    server = await asyncssh.listen(
        "127.0.0.1",
        int(port),
        server_factory=Login,
        server_host_keys=[host_key],
        sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=folder.encode()),
    )
    await server.wait_closed()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
