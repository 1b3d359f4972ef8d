"""The exceptions. python/internal/bridge/errors.go says which error of Go's becomes which."""

from __future__ import annotations

import base64
import builtins
import contextlib
import pickle
from typing import Any


class MusterError(Exception):
    """The base of all that Muster raises."""

    code: str = ""
    """Tells apart the causes within one class, such as "not_placed" or "checksum". It may be empty."""


class InvalidError(MusterError, ValueError):
    """An argument, tensor, file or interpreter is refused. The same call would be refused again."""

    code: str = "invalid"


class NotFoundError(MusterError, LookupError):
    """There is no such node, group, job, actor, peer or cache."""

    code: str = "not_found"


class TimeoutError(MusterError, builtins.TimeoutError):
    """The time-out has passed. The message says what the call was waiting for."""

    code: str = "timeout"


class CancelledError(MusterError):
    """The call was cancelled, here or by the caller of the actor method that made it."""

    code: str = "cancelled"


class ClosedError(MusterError):
    """The object was closed or released, or belongs to the process that this one was forked from."""

    code: str = "closed"


class UnreachableError(MusterError, ConnectionError):
    """No head answered, or the token is missing or wrong."""


class ActorError(MusterError):
    """A call to an actor failed. If its method raised an exception, that is the __cause__."""

    role: str = ""
    rank: int = 0
    node: str = ""
    traceback: str = ""
    """The actor's own traceback, which is also the end of the message."""


class ActorDiedError(ActorError):
    """The actor has ended, or cannot be reached. The call may or may not have run, and is never sent again."""


class JobError(MusterError):
    """A job failed or was stopped. After a failure, the attributes name the worker that failed first."""

    role: str = ""
    instance: int = 0
    rank: int = 0
    node: str = ""
    exit_code: int = 0
    tail: str = ""
    """The last lines of its standard error."""


class TransferError(MusterError):
    """A weight update, cache transfer or collective failed."""


class PeerLostError(TransferError):
    """The other party has died or fallen silent. The message names it."""


def from_library(kind: str, message: str, attributes: dict[str, Any]) -> MusterError:
    error: MusterError = globals()[kind](message)
    if pickled := attributes.pop("_pickle", None):
        with contextlib.suppress(Exception):  # Its class may be unknown here. The traceback says enough.
            error.__cause__ = pickle.loads(base64.b64decode(pickled))
    vars(error).update(attributes)
    return error


for _class in [value for value in globals().values() if isinstance(value, type) and issubclass(value, MusterError)]:
    _class.__module__ = "muster"  # As tracebacks and pickles are to name it.
