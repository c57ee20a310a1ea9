"""A simulator's server plays one episode at a time. This decides whose, among the environments of this machine."""

import hashlib
import re
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import platformdirs
from filelock import FileLock, Timeout

from rlathlon.common.errors import ServerError, SettingsError

_ADDRESS = re.compile(r"(?:(?:\[([0-9a-f:.]+)\]|([\w.-]+)):)?([0-9]{1,5})", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def read_addresses(given: object, usual_port: int = 9000) -> list[Address]:
    """Raises SettingsError."""
    addresses = []
    for text in ",".join(map(str, given if isinstance(given, list | tuple) else [given])).split(","):
        if not (match := _ADDRESS.fullmatch(text.strip().lower())) or not 0 < int(match[3]) < 2**16:
            raise SettingsError({"address": f"'{text}' is not host:port. Write it like 127.0.0.1:{usual_port}."})
        host = match[1] or match[2] or "localhost"
        addresses.append(Address("127.0.0.1" if host == "localhost" else host, int(match[3])))
    return list(dict.fromkeys(addresses))


class Guest(Protocol):
    is_training: bool

    def lose_seat(self) -> None: ...


class Seat:
    """A file lock keeps other processes away. It ends with its process, however that ends."""

    def __init__(self, address: Address) -> None:
        folder = platformdirs.user_cache_path("rlathlon", ensure_exists=True) / "servers"
        self.address, self.guests = address, weakref.WeakSet[Guest]()
        self.lock = FileLock(folder / hashlib.sha256(str(address).encode()).hexdigest()[:16], thread_local=False)

    def take(self, guest: Guest) -> "Seat":
        for other in self.guests - {guest}:
            other.lose_seat()
        self.guests.add(guest)
        return self

    def leave(self, guest: Guest) -> None:
        self.guests.discard(guest)
        if not self.guests:
            self.lock.release(force=True)


_seats: dict[Address, Seat] = {}


def find_seat(addresses: Sequence[Address], guest: Guest, patience: float) -> Seat:
    """A run's evaluation shares the seat of one of its training environments, so a run needs `n_envs` addresses."""
    seats = [_seats.get(address) or _seats.setdefault(address, Seat(address)) for address in addresses]
    for seat in seats:
        if seat.guests and all(other.is_training != guest.is_training for other in seat.guests):
            return seat
    deadline, empty = time.monotonic() + patience, [seat for seat in seats if not seat.guests]
    while empty:
        for seat in empty:
            with suppress(Timeout):
                seat.lock.acquire(timeout=0)
                return seat
        if time.monotonic() > deadline:
            break
        time.sleep(0.2)
    names = ", ".join(map(str, addresses))
    raise ServerError(f"other environments are using {names}. Close them, or add a server to `address`.")
