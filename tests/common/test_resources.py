import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil

from rlathlon.common.resources import descendants

PARENT = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(flush=True); input()'])"


def test_descendants_are_those_that_psutil_finds_whichever_thread_started_them():
    with ThreadPoolExecutor() as threads:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        child = threads.submit(subprocess.Popen, [sys.executable, "-c", PARENT], **pipes).result()
        child.stdout.readline()
        found, expected = descendants(), {each.pid for each in psutil.Process().children(recursive=True)}
        child.communicate(b"\n")
    assert (found, len(found) >= 2) == (expected, True)
