"""`tox -e cluster`. Nothing that these tests start can reach beyond this machine."""

import socket
from contextlib import closing

import psutil
import pytest

from benchmarks.local_cluster import LOOPBACK, Machines, leave_the_network

leave_the_network()


@pytest.fixture(autouse=True)
def _on_loopback_alone():
    assert [name for name, facts in psutil.net_if_stats().items() if facts.isup] == ["lo"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The user's folder, which the workers cannot see."""
    (folder := tmp_path / "my wörk").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def machines(tmp_path, home, monkeypatch):
    with closing(Machines(tmp_path / "machines", home)) as started:
        for name, value in started.environment.items():
            monkeypatch.setenv(name, value)
        yield started
        listeners = [each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
        assert {(each.family, each.laddr.ip) for each in listeners} <= {(socket.AF_INET, LOOPBACK)}
