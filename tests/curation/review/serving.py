"""``skdiverse review`` in a process of its own, which a test can kill."""

import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def running_server(project, *options):
    """Yield the process, with its `url` (token included), once it listens."""
    command = [sys.executable, "-m", "skdiverse", "review", str(project), "--no-browser"]
    command += ["--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            links = (line.split()[-1] for line in server.stdout if line.startswith("Review at"))
            server.url = next(links, None)
            assert server.url, "the server ended before it printed its link"
            yield server
        finally:
            server.kill()
