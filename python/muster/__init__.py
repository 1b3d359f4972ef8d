"""Muster reserves GPUs, runs workers on them, and moves weights and KV cache between those.

Importing it loads neither torch nor the library. docs/python.md is the manual.
"""

from ._errors import (
    ActorDiedError,
    ActorError,
    CancelledError,
    ClosedError,
    InvalidError,
    JobError,
    MusterError,
    NotFoundError,
    PeerLostError,
    TimeoutError,
    TransferError,
    UnreachableError,
)
from ._future import Future, get, wait
from ._version import __version__

__all__ = [
    "ActorDiedError",
    "ActorError",
    "CancelledError",
    "ClosedError",
    "Future",
    "InvalidError",
    "JobError",
    "MusterError",
    "NotFoundError",
    "PeerLostError",
    "TimeoutError",
    "TransferError",
    "UnreachableError",
    "__version__",
    "get",
    "wait",
]
