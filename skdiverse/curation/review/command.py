"""The command that opens a project's pages, for messages that tell the user what to type."""

import os
import shlex
import subprocess

from skdiverse._engine.files import PathLike


def review_command(project: PathLike) -> str:
    """Quoted for this system's shell, since a folder's name may hold spaces."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["skdiverse", "review", os.fspath(project)])
