"""Calls that are under way."""

from __future__ import annotations

import contextlib
import functools
import math
import queue
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable
from typing import Any, Generic, NoReturn, TypeVar, overload

from . import _native
from ._errors import InvalidError, TimeoutError

T = TypeVar("T")


class Future(Generic[T]):
    """The result of a call that runs in the background. Wait for it with result, muster.get or await.

    Dropping it does not cancel the call. A failure that nobody has waited for is written to standard error.
    """

    __slots__ = ()

    def done(self) -> bool:
        """Reports whether result would return or raise at once."""
        return self._settle(0)

    def result(self, timeout: float | None = None) -> T:
        """Returns the result, or raises the call's error. After a time-out or Ctrl-C here, the call goes on."""
        _native.seconds(timeout)
        if not self._settle(timeout):
            raise TimeoutError(f"{self._title()} has not ended within {timeout:g} s")
        return self._outcome()

    def cancel(self) -> None:
        """Asks the call to end. It then raises CancelledError, unless it was too late."""
        raise NotImplementedError

    def add_done_callback(self, callback: Callable[[Future[T]], object]) -> None:
        """Has callback called with this future once it is done. All callbacks share one thread, so it must not block."""
        _notifier.watch(self._call_id(), lambda: callback(self))

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        loop = asyncio.get_running_loop()
        ended = asyncio.Event()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(ended.set)

        self.add_done_callback(wake)
        try:
            yield from ended.wait().__await__()
        except asyncio.CancelledError:
            self.cancel()
            raise
        return self.result()

    def __reduce__(self) -> NoReturn:
        raise InvalidError("a Future cannot be sent to another process; send its result()")

    def _call_id(self) -> int:
        raise NotImplementedError

    def _settle(self, timeout: float | None) -> bool:
        """Waits, and reports whether the call has ended."""
        raise NotImplementedError

    def _outcome(self) -> T:
        raise NotImplementedError

    def _title(self) -> str:
        raise NotImplementedError


class Started(Future[T]):
    """One operation of the library."""

    __slots__ = ("_convert", "_id", "_keep", "_lock", "_name", "_value")

    def __init__(self, name: object, text: bytes, payload: bytes, timeout: float | None, convert: Callable[[Any], T], keep: object) -> None:
        self._id, self._name, self._convert, self._keep = _native.new_id(), name, convert, keep
        self._lock = threading.Lock()
        self._value: tuple[T | None, Exception | None] | None = None
        try:
            _native.library().MusterCall(self._id, 0, text, len(text), payload, len(payload), _native.seconds(timeout), 0, None, 0)
        finally:
            if keep is not None:
                self.add_done_callback(lambda _: None)  # That holds this, and so the memory, until the call has ended.

    def cancel(self) -> None:
        _native.library().MusterCancel(self._id)

    def _call_id(self) -> int:
        return self._id

    def _settle(self, timeout: float | None) -> bool:
        return self._value is not None or _native.ended(self._id, timeout, in_scope=True) > 0

    def _outcome(self) -> T:
        with self._lock:
            if self._value is None:
                try:
                    self._value = self._convert(_native.decode(_native.reply_to(self._id))), None
                except Exception as error:
                    self._value = None, error
                self._keep = None
                _native.library().MusterForget(self._id, True)
        value, failure = self._value
        if failure:
            raise failure
        return value  # type: ignore[return-value]

    def _title(self) -> str:
        return str(self._name)

    def __del__(self, _native: Any = _native) -> None:  # Globals may be gone at exit.
        if self._value is None and _native.usable():
            _native.library().MusterForget(self._id, False)


def start(
    title: str,
    operation: str,
    convert: Callable[[Any], T],
    payload: bytes = b"",
    /,
    *,
    timeout: float | None = None,
    keep: object = None,
    **arguments: Any,
) -> Future[T]:
    """Is _native.call without the wait. title names the call in messages, and convert makes the result, at most once."""
    return Started(title, _native.encode(operation, arguments), payload, timeout, convert, keep)


class _Notifier:
    """Runs callbacks, on one thread that lasts as long as the process."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._callbacks: dict[int, list[Callable[[], object]]] = {}
        self._thread: threading.Thread | None = None

    def watch(self, id: int, callback: Callable[[], object]) -> None:
        go = _native.library()
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="muster-callbacks", daemon=True)
                self._thread.start()
            self._callbacks.setdefault(id, []).append(callback)
            go.MusterWatch(id)

    def unwatch(self, id: int, callback: Callable[[], object]) -> None:
        with self._lock:
            if left := [other for other in self._callbacks.pop(id, []) if other is not callback]:
                self._callbacks[id] = left

    def _run(self) -> None:
        _native.scope.set(0)  # A thread may inherit that of an actor method.
        while True:
            for id in _native.call("calls.finished"):
                self._notify(id)

    def _notify(self, id: int) -> None:
        with self._lock:
            callbacks = self._callbacks.pop(id, [])
        for callback in callbacks:
            try:
                callback()
            except Exception:
                traceback.print_exc()


_notifier = _Notifier()


@overload
def get(futures: Future[T], *, timeout: float | None = None) -> T: ...
@overload
def get(futures: Iterable[Future[T]], *, timeout: float | None = None) -> list[T]: ...
def get(futures: Future[T] | Iterable[Future[T]], *, timeout: float | None = None) -> T | list[T]:
    """Returns the result of a future, or those of several in their order. The first to fail raises at once."""
    if isinstance(futures, Future):
        return futures.result(timeout)
    all_of_them = _checked(futures)
    _native.seconds(timeout)
    deadline = None if timeout is None else time.monotonic() + timeout
    results: list[T] = []
    for future in all_of_them:
        # While one is slow, a later one may have failed, and be what it waits for.
        while not future._settle(_LOOK_AROUND if deadline is None else min(_LOOK_AROUND, deadline - time.monotonic())):
            for other in all_of_them[len(results) :]:
                if other.done():
                    other.result()
            if deadline is not None and time.monotonic() >= deadline and not future.done():
                raise TimeoutError(f"{future._title()} has not ended within {timeout:g} s")
        results.append(future._outcome())
    return results


_LOOK_AROUND = 0.25


def wait(futures: Iterable[Future[T]], *, num_returns: int = 1, timeout: float | None = None) -> tuple[list[Future[T]], list[Future[T]]]:
    """Waits until num_returns of the futures are done, or for timeout. Returns at most so many done ones, and the others."""
    all_of_them = _checked(futures)
    _native.seconds(timeout)
    if not isinstance(num_returns, int) or (all_of_them and not 0 < num_returns <= len(all_of_them)):
        raise InvalidError(f"num_returns must be from 1 to the number of futures, {len(all_of_them)}; got {num_returns!r}")
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    ready = [future for future in all_of_them if future.done()][:num_returns]
    if len(ready) < min(num_returns, len(all_of_them)) and timeout != 0:
        _await_some([future._call_id() for future in all_of_them], num_returns, deadline)
        ready = [future for future in all_of_them if future.done()][:num_returns]
    chosen = set(ready)
    return ready, [future for future in all_of_them if future not in chosen]


def _await_some(ids: list[int], count: int, deadline: float) -> None:
    """Leaves no callback behind, since a loop may wait for the same calls any number of times."""
    ends: queue.SimpleQueue[None] = queue.SimpleQueue()
    note = functools.partial(ends.put, None)
    try:
        for id in ids:
            _notifier.watch(id, note)
        while count and (left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(queue.Empty):
                ends.get(timeout=min(left, _native.SLICE))
                count -= 1
            if count:
                _native.check_scope()
    finally:
        for id in ids:
            _notifier.unwatch(id, note)


def _checked(futures: Iterable[Future[T]]) -> list[Future[T]]:
    listed: list[Any] = list(futures) if isinstance(futures, Iterable) else [futures]
    for future in listed:
        if not isinstance(future, Future):
            raise InvalidError(f"a list of futures is needed, not a {type(future).__name__}; method.remote(...) returns a future")
    return listed
