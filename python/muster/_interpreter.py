"""Which Python a worker runs, and the refusal of one that does not match the driver's."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from ._errors import InvalidError
from ._version import __version__

Interpreter = str | os.PathLike[str] | Sequence[str]
"""A path or name on the nodes, or a command that runs Python, such as ["uv", "run", "python"]."""

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
"""Pickled functions hold byte code, which changes with the minor version."""

REFUSED = 126
"""The exit code of a worker whose versions do not match. It is a shell's for a command that cannot be run."""


def command(python: Interpreter | None) -> list[str]:
    """Returns the command that starts a worker's Python. The default is the driver's where a node has that path, and else python3."""
    if python is None:
        return ["/bin/sh", "-c", '[ -x "$0" ] && exec "$0" "$@"; exec python3 "$@"', sys.executable]
    if isinstance(python, (str, os.PathLike)):
        path = os.fspath(python)
        words = [os.path.abspath(path) if os.sep in path else path]  # Not resolved: a link is what makes a virtual environment.
    else:
        words = list(python) if isinstance(python, Sequence) else []
    if not words or not words[0] or not all(isinstance(word, str) for word in words):
        raise InvalidError(f"python must be the path of an interpreter, or a command as a list of str; got {python!r}")
    return words


def guard() -> str:
    """Returns the source that a worker runs first. Any Python 3 can, with or without Muster."""
    return f"""\
import sys
def check(driver=({PYTHON!r}, {__version__!r})):
    found = ["%d.%d" % sys.version_info[:2], None]
    try:
        found[1] = __import__("muster").__version__
    except Exception as error:
        lack = "no usable Muster (%s)" % error
    if tuple(found) != driver:
        has = "Muster " + found[1] if found[1] else lack
        sys.stderr.write("the worker's %s is Python %s with %s, but the driver has Python %s with Muster %s; "
                         "install those on the node, or name another interpreter with python=\\n"
                         % ((sys.executable, found[0], has) + driver))
        sys.exit({REFUSED})
check()
del check
"""
