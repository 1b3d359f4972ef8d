"""Muster reserves GPUs, runs workers on them, and moves weights and KV cache between those.

Importing it loads neither torch nor the library. docs/python.md is the manual.
"""

from ._endpoint import Address, Endpoint, RDMAOptions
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
from ._worker import GPU, Listing, Peer, Worker, current_worker

__all__ = [
    "GPU",
    "ActorDiedError",
    "ActorError",
    "Address",
    "CancelledError",
    "ClosedError",
    "Endpoint",
    "Future",
    "InvalidError",
    "JobError",
    "Listing",
    "MusterError",
    "NotFoundError",
    "Peer",
    "PeerLostError",
    "RDMAOptions",
    "TimeoutError",
    "TransferError",
    "UnreachableError",
    "Worker",
    "__version__",
    "current_worker",
    "get",
    "wait",
]
