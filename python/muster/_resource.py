"""What Python holds of Go's objects, and for how long."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, NoReturn, TypeVar

from . import _native
from ._errors import ClosedError, InvalidError, MusterError

_Self = TypeVar("_Self", bound="Resource")


class Handle:
    """A Go value that needs no closing. It can be an argument of a call, and is let go with this object."""

    __slots__ = ("number",)

    def __init__(self, number: int) -> None:
        self.number = number

    def _as_argument(self) -> int:
        return self.number

    def __reduce__(self) -> NoReturn:
        raise InvalidError("this object of Muster's belongs to one process, and can be neither pickled nor copied")

    def __del__(self, _native: Any = _native) -> None:  # Globals may be gone at exit.
        if _native.usable():
            _native.library().MusterDrop(self.number)


class Resource:
    """A Go object that is open until it is closed, its parent is closed, or the interpreter exits.

    Dropping the last reference does not close it, since peers may be using it. It can be an argument of a call.
    """

    def __init__(self, handle: int, title: str, parent: Resource | None = None, keep: object = None) -> None:
        """title is for messages, such as "the endpoint". keep owns the memory that Go may use until the handle is closed."""
        self._handle, self._title, self._keep = handle, title, keep
        self._closed = False
        self._children: dict[Resource, None] = {}
        self._siblings = parent._children if parent else _roots
        self._siblings[self] = None
        if parent and parent._closed:  # By another thread, meanwhile.
            self.close()

    def _as_argument(self) -> int:
        if self._closed:
            raise ClosedError(f"{self._title} has been closed")
        return self._handle

    def close(self) -> None:
        """Closes this, after what was opened from it. It may be called again, and does nothing after a fork."""
        if not _native.usable():
            return
        self._closed = True
        with contextlib.ExitStack() as last_first:
            last_first.callback(self._close_handle)
            for child in list(self._children):
                last_first.callback(child.close)

    def _close_handle(self) -> None:
        try:
            _native.call("handle.close", handle=self._handle)
        except MusterError:
            self._let_go()
            raise
        self._let_go()  # Not after Ctrl-C, when Go may still be closing.

    def _let_go(self) -> None:
        self._siblings.pop(self, None)
        self._keep = None

    def __enter__(self: _Self) -> _Self:
        self._as_argument()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise InvalidError(f"{self._title} belongs to one process, and can be neither pickled nor copied")


_roots: dict[Resource, None] = {}
os.register_at_fork(after_in_child=_roots.clear)


@atexit.register
def close_all() -> None:
    for resource in reversed(list(_roots)):
        try:
            resource.close()
        except MusterError as error:
            print(f"muster: closing {resource._title}: {error}", file=sys.stderr)


def stream(operation: str, /, *, timeout: float | None = None, **arguments: Any) -> Iterator[Any]:
    """Yields the items of an operation that returns a bridge.Stream. timeout bounds the wait for each."""
    handle = _native.call(operation, timeout=timeout, **arguments)
    try:
        while items := _native.call("stream.next", stream=handle, timeout=timeout):
            yield from items
    finally:
        if _native.usable():
            _native.call("handle.close", handle=handle)
