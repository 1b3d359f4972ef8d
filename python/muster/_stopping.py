"""How an actor's process takes the node's request to stop."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from typing import NoReturn


class Stopped(BaseException):
    """Raised in the main thread when the node stops the actor, so that `finally` and `with` run."""


def unwind() -> NoReturn:
    raise Stopped


_action: Callable[[], None] | None = None


def on_stop(action: Callable[[], None]) -> None:
    """Has the first SIGTERM run action on the main thread. A fork, such as a worker of a pool, ends by it as it would anywhere."""
    global _action
    first, _action = _action is None, action
    if first:
        signal.signal(signal.SIGTERM, _stop)
        # Python forgets a signal that reaches a new fork's handler, so it is held back until the fork has none.
        os.register_at_fork(before=_hold, after_in_parent=_admit, after_in_child=_leave_to_system)


def _stop(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    assert _action
    _action()


def _hold() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _admit() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _leave_to_system() -> None:
    if signal.getsignal(signal.SIGTERM) in (_stop, signal.SIG_IGN):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _admit()
