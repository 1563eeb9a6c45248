"""Helper processes that end with the one that started them, however that ends.

Each waits on a pipe from its parent, which the operating system closes even after a SIGKILL.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import Any

from symred.job import ONE_THREAD


def start(module: str, *arguments: str, environment: Mapping[str, str] = {}, **streams: Any) -> Any:
    """Run a module on one thread. It ends early when its `stdin` is closed."""
    # With -P, a file such as random.py in the working folder cannot stand in for a library.
    command = [sys.executable, "-P", "-m", module, *arguments]
    variables = os.environ | ONE_THREAD | dict(environment)
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=variables, **streams)


def hold() -> None:
    """Call this in the helper, once it has read whatever its parent sends."""

    def wait() -> None:
        while os.read(0, 1024):
            pass
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
