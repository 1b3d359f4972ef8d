"""One rank's engine: its role, its links and its caches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from .. import _native, _worker
from .._endpoint import Address, Endpoint, checked_endpoint
from .._errors import InvalidError, NotFoundError
from .._resource import Resource
from .._tensor import Tensor
from . import _memory
from ._cache import Cache
from ._layout import Layout, layout_from, measure
from ._request import AnyPeer, Peer, Peers

Role: TypeAlias = Literal["prefill", "decode", "mixed"]


@dataclass(frozen=True, kw_only=True)
class LinkStatus:
    """A link with a peer's engine."""

    id: str
    address: Address
    backend: str
    notes: tuple[str, ...]
    """Why a better back end was passed over, and what is staged through host memory."""


def _links(reply: list[dict[str, Any]]) -> list[LinkStatus]:
    return [
        LinkStatus(id=each["id"], address=Address(**each["address"]), backend=each["backend"], notes=tuple(each["notes"] or ()))
        for each in reply
    ]


class Engine(Resource):
    """Moves the blocks of one rank's caches to and from the engines of peers. Closing it closes those caches."""

    def __init__(self, role: Role, *, id: str | None = None, endpoint: Endpoint | None = None, timeout: float | None = None) -> None:
        """Starts an engine. "prefill" sends, "decode" receives, and "mixed" does both.

        With no id it is this worker's engine: the others of its group or job name it by its muster.Peer, and it opens an endpoint
        unless it is given one. Outside a cluster it needs an endpoint, and an id that it keeps when it restarts.
        """
        if id is not None and endpoint is None:
            raise InvalidError("an engine with an id needs an endpoint; in a worker, it needs neither")
        self._worker = _worker.current_worker(timeout=timeout) if id is None else None
        self._worker_peers: dict[_worker.Peer, Peer] = {}
        self._owns_endpoint = endpoint is None
        self._endpoint = self._worker.open_endpoint() if self._worker and endpoint is None else checked_endpoint(endpoint)
        try:
            handle = _native.call("kvcache.start", role=role, id=id, endpoint=self._endpoint, worker=self._worker, timeout=timeout)
        except BaseException:
            if self._owns_endpoint:
                self._endpoint.close()
            raise
        super().__init__(handle, "the cache engine", self._endpoint)

    def _let_go(self) -> None:
        super()._let_go()
        if self._owns_endpoint:
            self._endpoint.close()

    @property
    def role(self) -> Role:
        role: Role = _native.call("kvcache.engine", engine=self)["role"]
        return role

    @property
    def peer(self) -> Peer:
        """What any peer can name this engine by. It has no address while the endpoint has no listener."""
        peer = _native.call("kvcache.engine", engine=self)["peer"]
        return Peer(peer["id"], [Address(**address) for address in peer["addresses"]])

    def switch_role(self, role: Role, *, listen: str | None = None) -> None:
        """Changes the role, unless a transfer that the new one may not make is under way. listen moves the listener, and "" closes it."""
        _native.call("kvcache.switch_role", engine=self, role=role, listen=listen)

    def register(self, layout: Layout, tensors: Iterable[Tensor]) -> Cache:
        """Makes a cache of the caller's tensors, in the order of Layout.tensor_sizes, and keeps them alive until it is closed."""
        layout, sizes = measure(layout)
        return Cache(self, layout, _memory.views_of(tensors, _memory.forms(layout, sizes)))

    def allocate(self, layout: Layout, *, device: Any = "cpu", numpy: bool = False) -> Cache:
        """Makes a cache of zeros, as torch tensors on a device or as numpy arrays. They stay valid after it is closed.

        On the host, this is the memory that the endpoint moves fastest.
        """
        self._as_argument()
        return self.register(layout, _memory.allocate(self._endpoint, _memory.forms(*measure(layout)), device, numpy))

    def find(self, key: str) -> Cache:
        """Returns the cache that has a key."""
        id = _native.call("kvcache.find", engine=self, key=key)
        for cache in list(self._children):
            if isinstance(cache, Cache) and cache.id == id:
                return cache
        raise NotFoundError(f'the cache with key "{key}" has just been closed')

    def find_on(self, peer: AnyPeer, key: str, *, timeout: float | None = None) -> Layout:
        """Returns the layout of the cache that has a key on a peer."""
        return layout_from(_native.call("kvcache.find_on", engine=self, peer=self._name(peer), key=key, timeout=timeout))

    def link(self, *peers: AnyPeer, timeout: float | None = None) -> list[LinkStatus]:
        """Links to the peers at once, ahead of the first transfer. The error names each that failed, and the others stay linked."""
        return _links(_native.call("kvcache.link", engine=self, peers=[self._name(peer) for peer in peers], timeout=timeout))

    def unlink(self, *peers: AnyPeer, timeout: float | None = None) -> None:
        """Ends any links with the peers, and the transfers on those."""
        _native.call("kvcache.unlink", engine=self, ids=[self._name(peer).id for peer in peers], timeout=timeout)

    def linked(self, peer: AnyPeer) -> bool:
        """Reports whether there is a link with a peer, whichever end dialled."""
        return self._name(peer).id in {link.id for link in self.links()}

    def links(self) -> list[LinkStatus]:
        return _links(_native.call("kvcache.links", engine=self))

    def _named(self, peers: Peers) -> list[Peer | None]:
        if isinstance(peers, Sequence) and not isinstance(peers, str):
            return [None if peer is None else self._name(peer) for peer in peers]
        return [self._name(peers)]

    def _name(self, peer: object) -> Peer:
        if isinstance(peer, Peer):
            return peer
        if not isinstance(peer, _worker.Peer):
            raise InvalidError(f"a peer must be another engine's peer, a kvcache.Peer or a muster.Peer, not a {type(peer).__name__}")
        if self._worker is None:
            raise InvalidError(f"only a worker's engine, which is given no id, can find {peer}; pass that engine's peer")
        if peer not in self._worker_peers:
            self._worker_peers[peer] = Peer(_native.call("kvcache.peer_id", worker=self._worker, peer=peer))
        return self._worker_peers[peer]
