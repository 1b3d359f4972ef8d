"""Transfers that are under way, and what they end in."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .. import _native
from .._errors import MusterError, TimeoutError, TransferError
from .._future import Future, start
from .._resource import Handle
from ._request import span

_Self = TypeVar("_Self", bound="_Transfer")


@dataclass(frozen=True, kw_only=True)
class Result:
    """Describes a finished transfer."""

    backend: str
    bytes: int
    seconds: float
    """From the first layer to the last."""
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


def result_from(reply: dict[str, Any]) -> Result:
    return Result(backend=reply["backend"], bytes=reply["bytes"], seconds=reply["seconds"], _text=reply["text"])


class _Transfer(Future[Result]):
    def __init__(self, handle: int, title: str) -> None:
        self._handle = Handle(handle)
        self._end = start(title, "kvcache.wait", result_from, transfer=self._handle)

    def wait(self, timeout: float | None = None) -> Result:
        """Is result, but cancels the transfer on a time-out or Ctrl-C. Whatever the outcome, the blocks are then the caller's again."""
        _native.seconds(timeout)
        try:
            return result_from(_native.call("kvcache.wait", transfer=self._handle, timeout=timeout))
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Ends the transfer, unless it has ended, without waiting for any peer. The blocks are then the caller's again."""
        self._end.cancel()
        with contextlib.suppress(MusterError), _native.cleaning_up():
            self._end.result()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if _native.usable():
            self.cancel()

    def _call_id(self) -> int:
        return self._end._call_id()

    def _settle(self, timeout: float | None) -> bool:
        return self._end._settle(timeout)

    def _outcome(self) -> Result:
        return self._end._outcome()

    def _title(self) -> str:
        return self._end._title()


class Arrival(_Transfer):
    """The destination's end of a transfer. It is a Future, and a `with` block cancels it if it has not ended.

    It succeeds when every head of every layer is in its blocks, where later kernels see it. After an error they may hold anything.
    """


class Departure(_Transfer):
    """The source's end of a transfer. It is a Future, and a `with` block cancels it if it has not ended.

    Nothing moves until it is written. Layers that have been written must not change until it is done.
    """

    def __init__(self, handle: int, title: str, streams: Callable[[], list[tuple[int, int]]]) -> None:
        super().__init__(handle, title)
        self._streams = streams

    def write(self, layers: int | range | None = None) -> None:
        """Says that a layer, a range of them, or by default all that are left, are ready once the current stream has got this far.

        It waits for nothing. Write each layer once, in any order.
        """
        try:
            _native.call("kvcache.write", departure=self._handle, layers=span("layers", layers), streams=self._streams())
        except (TransferError, TimeoutError):
            self.cancel()  # It has failed, and this is the report.
            raise
