"""MLflow's web interface on a store, in its light configuration."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from rlathlon.common.errors import InputError, TrackingError, one_line
from rlathlon.tracking.manifest import parts_of
from rlathlon.tracking.mlflow.database import QUIET_ENVIRONMENT, artifact_root, open_client, tracking_uri
from rlathlon.tracking.mlflow.mirror import Mirror
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.store import Store

HOST, DEFAULT_PORT = "127.0.0.1", 5000
_START_SECONDS, _LOOK_AGAIN_SECONDS = 180, 15


@dataclass(frozen=True)
class Server:
    process: "subprocess.Popen[bytes]"
    store: Store
    links: dict[str, dict[str, str]]  # by suite, and by task

    def wait(self) -> int:
        """Until it ends. Meanwhile, a run whose command is killed does not stay RUNNING."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                return self.process.wait(_LOOK_AGAIN_SECONDS)
            with suppress(Exception):  # the pages are still worth serving
                for manifest in self.store.manifests():
                    Mirror(Target(self.store), manifest).sync_running()


@contextmanager
def serve(store: Store, port: int | None = None, suite: str | None = None) -> Iterator[Server]:
    """Bring MLflow up to date with the run folders, then serve it until the block ends."""
    manifests = store.manifests() if suite is None else parts_of(suite, {each.name: each for each in store.manifests()})
    manifests = manifests or ([] if suite is None else [store.manifest(suite)])
    port = _free_port(port)
    address, links = f"http://{HOST}:{port}", {}
    try:
        open_client(store)
        for manifest in manifests:
            mirror = Mirror(Target(store), manifest)
            with suppress(TrackingError):  # only its files are missing
                mirror.sync_all()
            links[manifest.name] = mirror.links(address)
    except Exception as error:
        cause = one_line(error)
        raise TrackingError(f"{Target(store)} cannot be used ({cause}). `rlathlon sync` rebuilds it.") from None

    # One worker and no job runner: 2 processes in place of 16.
    command = [sys.executable, "-P", "-m", "mlflow", "ui", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", tracking_uri(store), "--default-artifact-root", artifact_root(store).as_uri()]
    command += ["--no-serve-artifacts", "--app-name", "rlathlon"]
    environment = os.environ | QUIET_ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=environment, cwd=store.path, stdout=log, stderr=subprocess.STDOUT)
        try:
            if not _wait_until_healthy(process, port):
                log.seek(0)
                raise InputError("MLflow's server did not start:\n" + log.read()[-1500:].decode(errors="replace"))
            yield Server(process, store, links)
        finally:
            process.terminate()
            process.wait()


def _free_port(wanted: int | None) -> int:
    """The port asked for; if none was, the usual one or else any."""
    for port in [DEFAULT_PORT, 0] if wanted is None else [wanted]:
        try:
            with socket.create_server((HOST, port)) as probe:
                return int(probe.getsockname()[1])
        except OSError:
            continue
    raise InputError(f"--port: {wanted} is in use or not allowed. Choose another, or leave it out.")


def _wait_until_healthy(process: "subprocess.Popen[bytes]", port: int) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        connection = HTTPConnection(HOST, port, timeout=5)
        try:
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return True
        except (OSError, HTTPException):
            pass
        finally:
            connection.close()
        time.sleep(0.2)
    return False
