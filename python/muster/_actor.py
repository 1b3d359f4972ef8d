"""Handles to actors, and calls through them."""

from __future__ import annotations

import collections
import struct
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, overload

from . import _messages, _native
from ._errors import ClosedError, InvalidError
from ._future import Future, Started
from ._resource import Handle

if TYPE_CHECKING:
    from ._client import Client

# A caller waits for its calls to be sent each time that they add up to this many bytes, which bounds its memory.
_BACKLOG = 64 << 20
_LEAST_WEIGHT = 4 << 10


class Spawn:
    """The actors of one spawn, as this process reaches them."""

    # Handles that arrive with each call then need no head. The latest few are kept even if nothing refers to them.
    _known: ClassVar[weakref.WeakValueDictionary[str, Spawn]] = weakref.WeakValueDictionary()
    _latest: ClassVar[collections.deque[Spawn]] = collections.deque(maxlen=256)

    def __init__(self, group: str, id: str, kind: str, size: int, methods: frozenset[str] | None) -> None:
        self.group, self.id, self.kind, self.size, self.methods = group, id, kind, size, methods
        self.client: Client | None = None
        self.unsent = 0
        self._handle: Handle | None = None
        self._requests: dict[tuple[str, range], bytes] = {}

    @classmethod
    def found(cls, client: Client, info: dict[str, Any], methods: frozenset[str] | None) -> Spawn:
        spawn = cls(info["group"], info["id"], info["kind"], info["size"], methods)
        spawn.client, spawn._handle = client, Handle(info["handle"])
        cls._known[spawn.id] = spawn
        return spawn

    @classmethod
    def received(cls, group: str, id: str, kind: str, size: int, methods: frozenset[str] | None) -> Spawn:
        spawn = cls._known.get(id)
        if spawn is None or (spawn.client and spawn.client._closed):
            spawn = cls._known[id] = cls(group, id, kind, size, methods)
            cls._latest.append(spawn)
        return spawn

    def __reduce__(self) -> tuple[Any, ...]:
        return Spawn.received, (self.group, self.id, self.kind, self.size, self.methods)

    def handle(self, timeout: float | None = None) -> Handle:
        if self.client and self.client._closed:
            raise ClosedError(f"the client of these {self.kind} actors has been closed")
        if self._handle is None:
            client = _current_client(timeout)
            info = _native.call("spawn.resolve", client=client, group=self.group, id=self.id, size=self.size, timeout=timeout)
            made = Handle(info["handle"])
            self.client, self._handle = client, self._handle or made
        return self._handle

    def request(self, operation: str, ranks: range, timeout: float | None) -> bytes:
        """Returns the text of an operation on some ranks. It is the same for every call."""
        handle = self.handle(timeout)
        text = self._requests.get((operation, ranks))
        if text is None:
            text = self._requests[operation, ranks] = _native.encode(operation, dict(spawn=handle, ranks=ranks, dialect=_messages.DIALECT))
        return text


class _Ranks:
    """Every public name is a method of the actors, so these classes have none of their own."""

    __slots__ = ("_ranks", "_spawn")

    def __init__(self, spawn: Spawn, ranks: range) -> None:
        self._spawn, self._ranks = spawn, ranks

    def _check(self, name: str) -> None:
        if name in _Ranks.__slots__:
            raise AttributeError(name)
        known = self._spawn.methods
        if (name.startswith("_") and name != "__call__") if known is None else name not in known:
            raise AttributeError(f"{self._spawn.kind} has no method {name!r}; only methods can be reached through a handle")

    def __dir__(self) -> Iterable[str]:
        return self._spawn.methods or ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and (self._spawn.id, self._ranks) == (other._spawn.id, other._ranks)

    def __hash__(self) -> int:
        return hash((self._spawn.id, self._ranks))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._spawn, self._ranks)


class Actor(_Ranks):
    """A handle to one actor, which it follows through restarts. It can be passed to other actors."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Method:
        self._check(name)
        return Method(self, name, None)

    def __repr__(self) -> str:
        return f"<Actor {self._spawn.kind} rank {self._ranks[0]}>"


class Actors(_Ranks):
    """Handles to the actors of a spawn, by rank. A method of this calls all of them. `with` kills them at its end."""

    __slots__ = ()

    def __getattr__(self, name: str) -> MethodOfAll:
        self._check(name)
        return MethodOfAll(self, name, None)

    def __len__(self) -> int:
        return len(self._ranks)

    @overload
    def __getitem__(self, index: int) -> Actor: ...
    @overload
    def __getitem__(self, index: slice) -> Actors: ...
    def __getitem__(self, index: int | slice) -> Actor | Actors:
        if isinstance(index, slice):
            return Actors(self._spawn, self._ranks[index])
        try:
            rank = self._ranks[index]
        except IndexError:
            raise IndexError(f"there is no index {index} among {len(self)} {self._spawn.kind} actors") from None
        return Actor(self._spawn, range(rank, rank + 1))

    def __iter__(self) -> Iterator[Actor]:
        return (self[i] for i in range(len(self)))

    def __enter__(self) -> Actors:
        return self

    def __exit__(self, *exception: object) -> None:
        if _native.usable() and not (self._spawn.client and self._spawn.client._closed):
            kill(self)

    def __repr__(self) -> str:
        return f"<Actors {self._spawn.kind} ranks {list(self._ranks)}>"


class _Bound:
    __slots__ = ("_name", "_ranks", "_spawn", "_timeout")
    _operation: str

    def __init__(self, handle: _Ranks, name: str, timeout: float | None) -> None:
        self._spawn, self._ranks, self._name, self._timeout = handle._spawn, handle._ranks, name, timeout

    def __repr__(self) -> str:
        ranks = f"rank {self._ranks[0]}" if len(self._ranks) == 1 else f"{len(self._ranks)} ranks"
        return f"{self._spawn.kind}.{self._name} on {ranks}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (_Ranks(self._spawn, self._ranks), self._name, self._timeout)

    def _pack(self, args: Sequence[object], kwargs: dict[str, object]) -> bytes:
        return _messages.dumps((self._name, args, kwargs) if args or kwargs else self._name, f"an argument of {self._name}")

    def _unpack(self, reply: memoryview) -> Any:
        raise NotImplementedError

    def _call(self, payload: bytes) -> Any:
        return self._unpack(_native.run(self._spawn.request(self._operation, self._ranks, self._timeout), payload, self._timeout))

    def _start(self, payload: bytes) -> Future[Any]:
        spawn = self._spawn
        if spawn.unsent > _BACKLOG:
            _native.run(spawn.request("actor.sent", range(spawn.size), self._timeout), timeout=self._timeout)
            spawn.unsent = 0
        spawn.unsent += max(len(payload), _LEAST_WEIGHT)
        return Started(self, spawn.request(self._operation, self._ranks, self._timeout), payload, self._timeout, self._unpack, None)


class Method(_Bound):
    """A method of one actor. One process's calls run in the order in which they were made."""

    __slots__ = ()
    _operation = "actor.call"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls it, and returns its result."""
        return self._call(self._pack(args, kwargs))

    def remote(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Calls it in the background."""
        return self._start(self._pack(args, kwargs))

    def options(self, *, timeout: float | None = None) -> Method:
        """Returns this method with a time-out for each call, after which the call is cancelled."""
        return Method(_Ranks(self._spawn, self._ranks), self._name, timeout)

    def _unpack(self, reply: memoryview) -> Any:
        return _messages.loads(reply, self)


class MethodOfAll(_Bound):
    """A method of several actors. The results are in their order, and the first failure cancels the other calls."""

    __slots__ = ()
    _operation = "actor.call_all"

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Calls it on all at once, with the same arguments."""
        results: list[Any] = self._call(self._pack(args, kwargs))
        return results

    def remote(self, /, *args: Any, **kwargs: Any) -> Future[list[Any]]:
        """Calls it on all in the background."""
        return self._start(self._pack(args, kwargs))

    def each(self, /, *args: Iterable[Any], **kwargs: Any) -> list[Any]:
        """Calls it on all at once. Each positional argument has an item for each actor, and keyword arguments go to all."""
        columns = [list(column) if isinstance(column, Iterable) else None for column in args]
        if not columns or any(column is None or len(column) != len(self._ranks) for column in columns):
            raise InvalidError(f"each needs lists with one item for each of the {len(self._ranks)} actors")
        requests = [self._pack(row, kwargs) for row in zip(*filter(None, columns), strict=True)]
        reply = _native.call(
            self._operation,
            b"".join(requests),
            timeout=self._timeout,
            spawn=self._spawn.handle(self._timeout),
            ranks=self._ranks,
            dialect=_messages.DIALECT,
            sizes=[len(request) for request in requests],
        )
        return self._unpack(reply)

    def options(self, *, timeout: float | None = None) -> MethodOfAll:
        """Returns this method with a time-out for each call, after which the call is cancelled."""
        return MethodOfAll(_Ranks(self._spawn, self._ranks), self._name, timeout)

    def _unpack(self, reply: memoryview) -> list[Any]:
        results = []
        while reply:
            end = 4 + struct.unpack_from("<I", reply)[0]
            results.append(_messages.loads(reply[4:end], self))
            reply = reply[end:]
        return results


@dataclass(frozen=True, kw_only=True)
class ActorInfo:
    """Where an actor is."""

    role: str
    rank: int
    bundle: int
    node: str
    """The one that it last ran on, or "" if it has not yet had one."""


def locate(actor: Actor, *, timeout: float | None = None) -> ActorInfo:
    """Says where an actor is, without calling it."""
    if not isinstance(actor, Actor):
        _not_a_handle(actor)
    return ActorInfo(**_native.call("spawn.locate", spawn=actor._spawn.handle(timeout), rank=actor._ranks[0]))


def kill(actors: Actor | Actors, *, timeout: float | None = None) -> None:
    """Ends all the actors of a spawn for good, and waits until their processes are gone. Their bundles stay reserved."""
    if not isinstance(actors, _Ranks):
        _not_a_handle(actors)
    with _native.cleaning_up():
        _native.call("spawn.stop", spawn=actors._spawn.handle(timeout), ranks=actors._ranks, timeout=timeout)


def get_actors(name: str, *, client: Client | None = None, timeout: float | None = None) -> Actors:
    """Returns the actors that were spawned with this name in the client's namespace."""
    client = client or _current_client(timeout)
    spawn = Spawn.found(client, _native.call("spawn.find", client=client, name=name, timeout=timeout), None)
    return Actors(spawn, range(spawn.size))


def get_actor(name: str, *, client: Client | None = None, timeout: float | None = None) -> Actor:
    """Is get_actors, for a spawn of one."""
    actors = get_actors(name, client=client, timeout=timeout)
    if len(actors) != 1:
        raise InvalidError(f"{name!r} names {len(actors)} actors; use get_actors({name!r})[rank]")
    return actors[0]


def _current_client(timeout: float | None) -> Client:
    from ._client import current_client  # That module imports this one.

    return current_client(timeout)


def _not_a_handle(value: object) -> NoReturn:
    raise InvalidError(f"the handle of an actor is needed, not a {type(value).__name__}")
