"""What passes between an actor and its callers. python/internal/pickled is Go's part."""

from __future__ import annotations

import base64
import contextlib
import functools
import importlib
import json
import pickle
import traceback
from typing import Any

from ._errors import InvalidError, MusterError
from ._interpreter import PYTHON
from ._version import __version__

DIALECT = f"Python {PYTHON} with Muster {__version__}"
"""An actor reads only calls of its own dialect."""

_LONGEST_TEXT = 16 << 10
_LARGEST_EXCEPTION = 1 << 20


def dumps(value: object, what: str) -> bytes:
    try:
        if value is None or type(value) in (int, bool, float, str, bytes):  # Far quicker, and the same.
            return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        return _pickler().dumps(value)  # type: ignore[no-any-return]
    except MusterError:
        raise
    except Exception as error:
        raise InvalidError(f"{what} cannot be pickled: {error}") from error


@functools.cache
def _pickler() -> Any:
    """A process without actors never imports cloudpickle."""
    return importlib.import_module("._pickler", __package__)


def loads(pickled: Any, what: object) -> Any:
    try:
        return pickle.loads(pickled)
    except Exception as error:
        raise InvalidError(f"the result of {what} cannot be unpickled here: {type(error).__name__}: {error}") from error


def summary(error: BaseException) -> str:
    """Returns the exception's type, and the first line of its message."""
    try:
        message = str(error).strip().partition("\n")[0][:1000]
    except Exception:
        message = ""
    return _sendable(f"{type(error).__name__}: {message}" if message else type(error).__name__)


def trace(error: BaseException) -> str:
    """Returns the exception's traceback from the user's first frame on."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    text = _sendable("".join(traceback.format_exception(type(error), error, frames)).rstrip())
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT // 2]}\n[...]\n{text[-_LONGEST_TEXT // 2 :]}"


def _sendable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def failure(method: str, error: BaseException) -> bytes:
    """Returns a pickled.Failure."""
    pickled = b""
    with contextlib.suppress(Exception):  # The traceback says enough.
        pickled = dumps(error, "the exception")
    kept = base64.b64encode(pickled).decode() if len(pickled) <= _LARGEST_EXCEPTION else ""
    return json.dumps({"summary": f"{method} raised {summary(error)}", "traceback": trace(error), "pickle": kept}).encode()
