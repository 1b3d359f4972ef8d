"""Calls into the Go library. python/internal/bridge is the other side, and describes the protocol."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import itertools
import json
import math
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence, Set
from ctypes import c_char, c_char_p, c_double, c_int, c_int64, c_uint64
from pathlib import Path
from typing import Any

from ._errors import ClosedError, InvalidError, MusterError, from_library
from ._version import __version__

FOLDER = Path(__file__).parent / "_lib"
"""Holds the library and the three binaries."""

scope: contextvars.ContextVar[int] = contextvars.ContextVar("scope", default=0)
"""While an actor method runs, the handle of its call. Blocking calls end when that is cancelled."""

SLICE = 0.05
"""Python runs signal handlers only between calls, so a wait returns to it this often."""

_Room = c_char * 2048

_library: ctypes.CDLL | None = None
_loading = threading.Lock()
_forked = False
_ids = itertools.count(1)
_leaked: list[object] = []


def library() -> ctypes.CDLL:
    """Returns the library, which the first call loads."""
    if _forked:
        raise ClosedError(
            "Muster cannot be used in a fork of a process that has used it, since its threads stay behind; "
            'start this process with multiprocessing.get_context("spawn")'
        )
    return _library or _load()


def usable() -> bool:
    """Reports whether there is anything in the library for this process to clean up."""
    return _library is not None and not _forked


def _load() -> ctypes.CDLL:
    global _library
    with _loading:
        if _library is None:
            try:
                loaded = ctypes.CDLL(str(FOLDER / "libmuster.so"))
            except OSError as error:
                raise MusterError(f"cannot load Muster's library: {error}; in a clone, run `pip install ./python`") from None
            _declare(loaded)
            room = _Room()
            text = b"process.version {}"
            size = loaded.MusterCall(0, 0, text, len(text), None, 0, -1, 0, room, len(room))
            loaded.MusterForget(0, True)
            if (built := decode(room.raw[:size])) != __version__:
                raise MusterError(f"this is Muster {__version__}, but the library in {FOLDER} is {built}; install the package again")
            _library = loaded
    return _library


def _declare(loaded: ctypes.CDLL) -> None:
    awaiting = [c_double, c_char_p, c_int64]
    signatures: list[tuple[Any, Any, list[Any]]] = [
        (loaded.MusterCall, c_int64, [c_uint64, c_uint64, c_char_p, c_int64, c_char_p, c_int64, c_double, *awaiting]),
        (loaded.MusterAwait, c_int64, [c_uint64, *awaiting]),
        (loaded.MusterCancel, None, [c_uint64]),
        (loaded.MusterWatch, None, [c_uint64]),
        (loaded.MusterForget, None, [c_uint64, c_int]),
        (loaded.MusterDrop, None, [c_uint64]),
    ]
    for function, result, parameters in signatures:
        function.restype, function.argtypes = result, parameters


def _after_fork() -> None:
    global _forked
    _forked = _library is not None or _loading.locked()


os.register_at_fork(after_in_child=_after_fork)


def share_environment() -> None:
    """Shows Go what has changed in os.environ since the process started. Call it before what reads a variable."""
    ours, gos = dict(os.environ), dict(entry.split("=", 1) for entry in call("process.variables") if "=" in entry)
    differing = (name for name in ours.keys() | gos.keys() if ours.get(name) != gos.get(name))
    # What is not UTF-8 cannot cross in JSON, and so is left as it is.
    changes = {name: ours.get(name) for name in differing if not re.search("[\udc80-\udcff]", name + ours.get(name, ""))}
    if changes:
        call("process.environment", changes=changes)


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):  # Such as a part of a Hydra configuration.
        return dict(value)
    if isinstance(value, (Sequence, Set)) and not isinstance(value, (bytes, bytearray, memoryview)):
        return list(value)
    for conversion in ("_as_argument", "tolist"):  # Ours; numpy's and torch's.
        if convert := getattr(value, conversion, None):
            return convert()
    raise TypeError(f"a {type(value).__name__} is not a valid argument here")


_to_json = json.JSONEncoder(default=_plain, allow_nan=False, separators=(",", ":")).encode


def encode(operation: str, arguments: dict[str, Any]) -> bytes:
    try:
        return f"{operation} {_to_json(arguments)}".encode()
    except (TypeError, ValueError) as error:
        for name, value in arguments.items():
            try:
                _to_json(value)
            except (TypeError, ValueError):
                raise InvalidError(f"{name}: {error}") from None
        raise


def decode(reply: bytes | bytearray) -> Any:
    """Returns a reply's result, or raises its error. Bytes come as a memoryview."""
    if reply[0] == ord("b"):
        return memoryview(reply)[1:]
    value = json.loads(reply[1:].decode())
    if reply[0] == ord("e"):
        raise from_library(**value)
    return value


def seconds(timeout: float | None) -> float:
    """Checks a time-out, and returns it as the library takes it."""
    if timeout is None:
        return -1.0
    if isinstance(timeout, (int, float)) and timeout >= 0:
        return timeout
    raise InvalidError(f"timeout must be None, or a number of seconds that is not negative; got {timeout!r}")


def new_id() -> int:
    return next(_ids)


def call(operation: str, payload: bytes = b"", /, *, timeout: float | None = None, keep: object = None, **arguments: Any) -> Any:
    """Runs an operation without the GIL, and returns its result. keep is what owns the memory that it works on."""
    return run(encode(operation, arguments), payload, timeout, keep)


def run(text: bytes, payload: bytes = b"", timeout: float | None = None, keep: object = None) -> Any:
    """Is call, for arguments that are encoded already."""
    go, id, room, limit = library(), new_id(), _Room(), seconds(timeout)
    try:
        size = go.MusterCall(id, scope.get(), text, len(text), payload, len(payload), limit, SLICE, room, len(room))
        if 0 < size <= len(room):
            reply: bytes | bytearray = room.raw[:size]
        else:
            ended(id, None)
            reply = reply_to(id)
    except BaseException:  # Ctrl-C, or whatever else a signal handler raises.
        _withdraw(id, keep)
        raise
    go.MusterForget(id, True)
    return decode(reply)


def check_scope() -> None:
    """Raises CancelledError in an actor method whose call has been cancelled."""
    if scope.get():
        call("scope.check")


@contextlib.contextmanager
def cleaning_up() -> Iterator[None]:
    """Lets the calls within go through in a cancelled actor method, which must still give back what it holds."""
    within = scope.set(0)
    try:
        yield
    finally:
        scope.reset(within)


def ended(id: int, timeout: float | None, *, in_scope: bool = False) -> int:
    """Waits for a call, and returns the size of its reply, or 0 if it still runs after timeout. in_scope adds check_scope."""
    go = library()
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        patience = min(SLICE, deadline - time.monotonic())
        size: int = go.MusterAwait(id, patience, None, 0)
        if size or patience <= 0:
            return size
        if in_scope:
            check_scope()


def reply_to(id: int) -> bytes | bytearray:
    """Returns the reply to a call that has ended."""
    go, room = library(), _Room()
    size = go.MusterAwait(id, 0, room, len(room))
    if size <= len(room):
        return room.raw[:size]
    whole = bytearray(size)
    go.MusterAwait(id, 0, (c_char * size).from_buffer(whole), size)
    return whole


def _withdraw(id: int, keep: object) -> None:
    """Ends a call before its memory is let go. A second Ctrl-C ends the wait, and then that is kept for good."""
    go = library()
    go.MusterCancel(id)
    try:
        ended(id, None)
    except BaseException:
        _leaked.append(keep)
        raise
    finally:
        go.MusterForget(id, False)
