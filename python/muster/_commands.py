"""The console scripts. Each becomes the binary that it is named for, so that signals and exit codes are that one's."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from ._native import FOLDER


def muster() -> NoReturn:
    _become("muster")


def head() -> NoReturn:
    _become("head")


def node() -> NoReturn:
    _become("node")


def _become(name: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(FOLDER / name, [str(FOLDER / name), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"muster: cannot run {FOLDER / name}: {error.strerror}; install the package again")
