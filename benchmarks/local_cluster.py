"""A real Dask cluster on this machine, in a network of its own. For the benchmark and the tests; Linux only."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

_CLONE_NEWNET, _CLONE_NEWUSER, _SET_INTERFACE_FLAGS, _INTERFACE_UP = 0x40000000, 0x10000000, 0x8914, 0x1
LOOPBACK = "127.0.0.1"
CERTIFICATE_COMMAND = "openssl req -x509 -newkey rsa:3072 -nodes -days 365 -subj /CN=dask -keyout key.pem -out cert.pem"


def leave_the_network() -> None:
    """For this process and all that it starts from now on. Call it before there is a second thread."""
    unshare, user, group = ctypes.CDLL(None, use_errno=True).unshare, os.getuid(), os.getgid()
    if unshare(_CLONE_NEWNET):
        if unshare(_CLONE_NEWNET | _CLONE_NEWUSER):
            raise OSError(ctypes.get_errno(), "no network namespace can be made here")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _INTERFACE_UP))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])


def wait_for_port(port: int, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)) == 0:
                return
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing listens on port {port}")
        time.sleep(0.1)


def make_certificate(folder: Path) -> dict[str, str]:
    """The environment that has every part of Dask use it."""
    subprocess.run(CERTIFICATE_COMMAND.split(), cwd=folder, check=True, capture_output=True)
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": str(folder / "cert.pem")}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__CERT": str(folder / "cert.pem"), f"TLS__{role}__KEY": str(folder / "key.pem")}
    return {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in settings.items()}


class Machines:
    """A scheduler, and workers with a folder each. To them, the folder `hidden` is empty."""

    def __init__(self, folder: Path, hidden: Path | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._hidden, self.environment = folder, hidden, make_certificate(folder)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.address = f"tls://{LOOPBACK}:{(port := free_port())}"
        self.start("scheduler", [*self._dask("scheduler"), "--port", str(port), "--no-dashboard"])
        wait_for_port(port)

    def add_worker(self, name: str, *more: str, environment: Mapping[str, str] | None = None) -> None:
        command = [*self._dask("worker"), self.address, "--name", name, "--no-nanny", "--no-dashboard"]
        command += ["--nthreads", "1", "--local-directory", str(self.folder / name), *more]
        if self._hidden is not None:
            hide = 'mount -t tmpfs none "$0" && exec "$@"'
            command = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, str(self._hidden), *command]
        self.start(name, command, environment)

    def start(self, name: str, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        (self.folder / name).mkdir(exist_ok=True)
        with (self.folder / f"{name}.log").open("ab") as log:
            variables = os.environ | self.environment | dict(environment or {})
            self.processes[name] = subprocess.Popen(
                command, cwd=self.folder / name, env=variables, stdout=log, stderr=log
            )

    def close(self) -> None:
        for process in self.processes.values():
            process.kill()
            process.wait()

    def _dask(self, role: str) -> list[str]:
        listeners = ["--protocol", "tls", "--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0"]
        return [sys.executable, "-m", "dask", role, *listeners]
