"""Showing in the driver what its actors print."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from typing import TYPE_CHECKING

from . import _native
from ._errors import MusterError
from ._resource import Resource, stream

if TYPE_CHECKING:
    from ._group import PlacementGroup

# How long a client that closes waits for a node to give up its last lines.
_LAST_LINES = 5.0

_lock = threading.Lock()
_echoes: dict[str, _Echo] = {}


def echo_group(group: PlacementGroup, timeout: float | None) -> None:
    """Has the group's lines printed from now on, until it is removed or the client is closed."""
    id, own_log = group.id, os.environ.get("MUSTER_JOB") or os.environ.get("MUSTER_GROUP")
    if own_log and own_log in (id, group.info(timeout=timeout).job):
        return  # They are in the log that this process prints to.
    _native.library()  # After a fork, the lock may be held for ever.
    with _lock:
        if id not in _echoes:
            _echoes[id] = _Echo(_native.call("echo.open", group=group, timeout=timeout), group._client, id)
            _echoes[id].thread.start()


class _Echo(Resource):
    def __init__(self, handle: int, client: Resource, group: str) -> None:
        self._group = group
        self.thread = threading.Thread(target=self._run, name="muster-echo", daemon=True)
        super().__init__(handle, "the echo of a group's lines", client)

    def _run(self) -> None:
        _native.scope.set(0)  # A thread may inherit that of an actor method.
        with contextlib.suppress(MusterError):  # The calls of the driver fail too, and say why.
            for is_error, line in stream("echo.lines", tail=self._handle):
                _show(line, is_error)
        self.close()

    def close(self) -> None:
        if _native.usable() and self.thread.is_alive() and self.thread is not threading.current_thread():
            with contextlib.suppress(MusterError):
                _native.call("echo.finish", tail=self._handle)
            self.thread.join(_LAST_LINES)
        if _echoes.get(self._group) is self:
            _echoes.pop(self._group, None)
        super().close()


def _show(line: str, is_error: bool) -> None:
    file = sys.stderr if is_error else sys.stdout
    with contextlib.suppress(OSError, ValueError, AttributeError):  # It is closed, or there is none.
        encoding = file.encoding or "utf-8"
        file.write(line.encode(encoding, "replace").decode(encoding) + "\n")
        file.flush()
