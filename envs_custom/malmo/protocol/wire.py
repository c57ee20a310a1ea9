"""Each message is a 4-byte big-endian length, and that many bytes."""

import socket
import struct
import time
from contextlib import suppress

VERSION = "0.37.0"
HELLO = f"<MalmoEnv{VERSION}/>".encode()
INTEGER, OUTCOME = struct.Struct("!I"), struct.Struct("!d??")  # the second: reward, done, and "the command was taken"
# Minecraft drops this command as unknown, while its clock runs on. Our server answers it without a tick, and adds
# `LOCK_STEP` to the observation, so a client learns that it need not wait for replies to catch up.
LOOK, LOCK_STEP = "rlathlon.look", "rlathlon.lockStep"


class ProtocolError(ConnectionError):
    """The other side sent what MalmoEnv has no place for."""


class Wire:
    def __init__(self, connection: socket.socket, timeout: float | None) -> None:
        self._socket, self._timeout = connection, timeout
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, *messages: bytes) -> None:
        self._socket.settimeout(self._timeout)
        self._socket.sendall(b"".join(INTEGER.pack(len(message)) + message for message in messages))

    def receive(self, most_bytes: int) -> bytes:
        """The timeout is for the whole message, so one that trickles in ends too."""
        deadline = None if self._timeout is None else time.monotonic() + self._timeout
        [length] = INTEGER.unpack(self._read(INTEGER.size, deadline))
        if length > most_bytes:
            raise ProtocolError(f"it announced {length:,} bytes where {most_bytes:,} is the most")
        return self._read(length, deadline)

    def receive_exactly(self, size: int) -> bytes:
        if len(message := self.receive(size)) != size:
            raise ProtocolError(f"it sent {len(message)} bytes in place of {size}")
        return message

    def close(self) -> None:
        with suppress(OSError):
            self._socket.close()

    def _read(self, count: int, deadline: float | None) -> bytes:
        content = bytearray()
        while len(content) < count:
            self._socket.settimeout(None if deadline is None else max(1e-6, deadline - time.monotonic()))
            # The other side writes a length and its body apart. A delayed acknowledgement would cost 40 ms each time.
            if hasattr(socket, "TCP_QUICKACK"):
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            if not (more := self._socket.recv(min(count - len(content), 2**20))):
                raise ConnectionError("it closed the connection")
            content += more
        return bytes(content)
