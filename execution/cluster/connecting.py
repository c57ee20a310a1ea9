"""Chooses between this machine and a cluster, and reaches the cluster's scheduler."""

import asyncio
import importlib.util
import ipaddress
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import urlsplit

from rlathlon.common.errors import InputError, install_hint, one_line
from rlathlon.common.files import read_json
from rlathlon.common.masking import without_passwords
from rlathlon.execution.executor import Executor
from rlathlon.tracking.store import Store

if TYPE_CHECKING:
    from distributed import Client

Cluster: TypeAlias = "Client | str | os.PathLike[str]"
_SILENCE_SECONDS, _USUAL_PORT = 60, 8786


@contextmanager
def open_executor(
    store: Store, jobs: int | None, folder: Path | None, cluster: "Cluster | None", note: Callable[[str], None]
) -> Iterator[Executor]:
    if cluster is None:
        with Executor(store, jobs, folder) as executor:
            yield executor
        return
    if importlib.util.find_spec("distributed") is None:
        raise InputError(f"--cluster needs an extra. {install_hint('distributed', 'cluster')}")
    import dask
    from dask.utils import parse_timedelta
    from distributed import Client

    from rlathlon.execution.cluster.executor import ClusterExecutor

    silence = float(parse_timedelta(dask.config.get("rlathlon.silence", _SILENCE_SECONDS)))
    with ExitStack() as cleanup:
        if isinstance(cluster, str | os.PathLike):
            cluster = cleanup.enter_context(_connect(_address(os.fspath(cluster)), note))
        if not isinstance(cluster, Client) or cluster.asynchronous or cluster.status != "running":
            raise InputError(
                "cluster: give a scheduler's address, or a distributed.Client that is open and not asynchronous."
            )
        yield cleanup.enter_context(ClusterExecutor(cluster, store, jobs, folder, note, silence))


def _address(given: str) -> str:
    text = given.strip()
    if text.endswith(".json"):
        described = read_json(Path(text).expanduser())
        if not isinstance(described, dict) or "address" not in described:
            raise InputError(
                f"--cluster: {text} is not a scheduler file. `dask scheduler --scheduler-file` writes one."
            )
        text = str(described["address"])
    with suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"tcp://{text}")
        if parts.scheme in ("tcp", "tls") and parts.hostname and "@" not in parts.netloc and not parts.path.strip("/"):
            return f"{parts.scheme}://{parts.netloc}" + (f":{_USUAL_PORT}" if parts.port is None else "")
    shown = without_passwords(given)
    raise InputError(f"--cluster: '{shown}' is not a scheduler's address. Write it like tls://head:8786.")


def _connect(address: str, note: Callable[[str], None]) -> Any:
    from distributed import Client, Security

    try:
        security: Any = Security()
        if address.startswith("tls://") and not (security.tls_ca_file and security.tls_client_cert):
            raise InputError(
                f"--cluster: {address} needs certificates. Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and likewise "
                "TLS__CLIENT__CERT and TLS__CLIENT__KEY."
            )
        if address.startswith("tcp://") and not _is_loopback(urlsplit(address).hostname or ""):
            note(f"warning: whoever can reach {address} can run code on its machines, and on this one. Use tls://.")
        logging.getLogger("distributed.client").addFilter(_is_no_cancellation)
        logging.getLogger("distributed.batched").setLevel(logging.WARNING)  # or a lost scheduler may print a traceback
        return Client(address, security=security, set_as_default=False, direct_to_workers=False)
    except (OSError, RuntimeError, TypeError) as error:
        cause = one_line(error.__cause__ or error, 200)
        raise InputError(f"--cluster: {address} cannot be reached ({cause}). Check it, and any certificates.") from None


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """Dask logs a traceback when a client is closed while it tries to reach a lost scheduler again."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
