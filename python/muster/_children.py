"""The processes that an actor starts through multiprocessing, such as a pool's or a DataLoader's."""

from __future__ import annotations

import pickle
import types
from multiprocessing.reduction import ForkingPickler
from typing import Any

from . import _messages


def send_script_by_value() -> None:
    """multiprocessing would send the classes and functions of the driver's script by name, and here __main__ is not that script."""
    ForkingPickler.reducer_override = _reduce  # type: ignore[method-assign]


def _reduce(_: object, value: object) -> Any:
    if isinstance(value, (type, types.FunctionType)) and value.__module__ == "__main__":
        return _load, (_messages.dumps(value, value.__qualname__),)
    return NotImplemented


def _load(pickled: bytes) -> object:
    send_script_by_value()  # A child that was not forked may send some back.
    return pickle.loads(pickled)
