"""Adds a round-trip delay before a loopback server, and prints its own port: delay.py PORT MILLISECONDS [ftp]"""

import asyncio
import contextlib
import re
import sys
import time

PASSIVE = re.compile(rb"^(227 [^(]*\(127,0,0,1,)(\d+),(\d+)|^(229 [^(]*\(\|\|\|)(\d+)")
ROUND_TRIP = int(sys.argv[2]) / 1000


async def through_proxy(reply: bytes) -> bytes:
    """Points an FTP reply that names a data port at a proxy for that port."""
    if not (found := PASSIVE.match(reply)):
        return reply
    port = await listen(int(found[5]) if found[4] else int(found[2]) * 256 + int(found[3]), once=True)
    return (found[4] + b"%d" % port if found[4] else found[1] + b"%d,%d" % divmod(port, 256)) + reply[found.end() :]


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, is_control: bool, start: float) -> None:
    queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with contextlib.suppress(OSError):
            while data := await (reader.readline() if is_control else reader.read(1 << 16)):
                queue.put_nowait((time.monotonic(), await through_proxy(data) if is_control else data))
        queue.put_nowait((time.monotonic(), b""))

    receiving = asyncio.create_task(receive())
    with contextlib.suppress(OSError):
        while True:
            sent, data = await queue.get()
            await asyncio.sleep(max(sent, start) + ROUND_TRIP / 2 - time.monotonic())
            if not data:
                break
            writer.write(data)
        writer.write_eof()
    receiving.cancel()


async def listen(target: int, once: bool = False, is_control: bool = False) -> int:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Nothing moves until the handshake, which loopback does at once, would be over.
        start = time.monotonic() + ROUND_TRIP
        if once:
            server.close()
        with contextlib.suppress(OSError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
            with contextlib.closing(far_writer):
                await asyncio.gather(
                    relay(reader, far_writer, False, start), relay(far_reader, writer, is_control, start)
                )

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    return int(server.sockets[0].getsockname()[1])


async def main() -> None:
    print(await listen(int(sys.argv[1]), is_control="ftp" in sys.argv[3:]), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
