import asyncio
import logging
from contextlib import suppress
from unittest import mock

import distributed
from distributed.utils import log_errors

from rlathlon.execution.cluster.connecting import _connect


def test_a_reconnection_that_is_cancelled_prints_no_traceback(monkeypatch):
    monkeypatch.setattr(distributed, "Client", mock.Mock())
    monkeypatch.setattr("distributed.utils._getmodulename_with_path", lambda _: "distributed.client")
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [handler := mock.Mock(level=0)])
    _connect("tcp://127.0.0.1:1", print)
    for error in (asyncio.CancelledError(), ValueError()):
        with suppress(type(error)), log_errors():
            raise error
    assert [call.args[0].exc_info[0] for call in handler.handle.call_args_list] == [ValueError]
