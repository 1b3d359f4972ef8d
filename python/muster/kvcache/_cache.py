"""A pool of blocks, and the calls that move them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from .. import _native
from .._errors import InvalidError
from .._future import Future, start
from .._resource import Resource
from .._tensor import Tensor, View, check_in_place, is_torch, streams
from ._layout import Layout
from ._request import BlockList, Blocks, Peers, integer, is_whole, packed, span
from ._transfer import Arrival, Departure, Result, result_from

if TYPE_CHECKING:
    from ._engine import Engine


class Cache(Resource):
    """A pool of blocks, from Engine.register or Engine.allocate. Closing it cancels its transfers, and lets go of its tensors.

    A transfer has the same id at both ends. Its blocks are this end's in the order of their tokens, or "whole" for all of the
    cache. tokens is how many move, by default all that the blocks hold. layers are this end's, by default all.
    timeout bounds the whole transfer, also where that outlasts the call. It touches no block before the work that is queued
    on torch's current stream is done.
    """

    id: int
    """Its number in the engine, from 1."""
    layout: Layout
    """With its defaults filled in."""

    def __init__(self, engine: Engine, layout: Layout, views: list[View]) -> None:
        with engine._endpoint._lending(views):
            registered = _native.call("kvcache.register", engine=engine, layout=layout, tensors=views)
            self._engine, self.id, self.layout = engine, registered["id"], layout
            super().__init__(registered["handle"], f"cache {self.id}", engine, views)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """Its memory: by layer, K before V, as far as they are separate tensors; and then the scales."""
        return tuple(view.source for view in self._views())

    @property
    def held(self) -> int:
        """How many blocks are held by unfinished transfers, and by keys from share."""
        return int(_native.call("kvcache.held", cache=self))

    def send(
        self, id: str, blocks: Blocks, peers: Peers, *, tokens: int | None = None, layers: range | None = None, timeout: float | None = None
    ) -> Result:
        """Pushes blocks whose layers are all ready, and waits until they have arrived."""
        payload, request = self._request(id, blocks, peers, tokens, layers)
        return result_from(_native.call("kvcache.send", payload, timeout=timeout, **request))

    def start_send(
        self, id: str, blocks: Blocks, peers: Peers, *, tokens: int | None = None, layers: range | None = None, timeout: float | None = None
    ) -> Future[Result]:
        """Is send, in the background. The blocks must not change until the future is done."""
        payload, request = self._request(id, blocks, peers, tokens, layers)
        return start(f'request "{id}"', "kvcache.send", result_from, payload, timeout=timeout, **request)

    def receive(
        self, id: str, blocks: Blocks, peers: Peers, *, tokens: int | None = None, layers: range | None = None, timeout: float | None = None
    ) -> Result:
        """Waits until a request that the peers send or push is in the blocks."""
        payload, request = self._request(id, blocks, peers, tokens, layers)
        return result_from(_native.call("kvcache.receive", payload, timeout=timeout, **request))

    def start_receive(
        self, id: str, blocks: Blocks, peers: Peers, *, tokens: int | None = None, layers: range | None = None, timeout: float | None = None
    ) -> Future[Result]:
        """Is receive, in the background. The blocks may be written to until the future is done."""
        payload, request = self._request(id, blocks, peers, tokens, layers)
        return start(f'request "{id}"', "kvcache.receive", result_from, payload, timeout=timeout, **request)

    def push(
        self, id: str, blocks: Blocks, peers: Peers, *, tokens: int | None = None, layers: range | None = None, timeout: float | None = None
    ) -> Departure:
        """Starts to send blocks, whose layers move as they are written. It returns once the peers have expected them."""
        return self._depart("kvcache.push", *self._request(id, blocks, peers, tokens, layers), timeout)

    def expect(
        self, id: str, blocks: Blocks, peers: Peers, *, tokens: int | None = None, layers: range | None = None, timeout: float | None = None
    ) -> Arrival:
        """Holds blocks for a request that the peers send or push. It returns once it has links to them."""
        return self._arrive("kvcache.expect", *self._request(id, blocks, peers, tokens, layers), timeout)

    def offer(
        self,
        id: str,
        blocks: Blocks,
        peers: Peers = (),
        *,
        tokens: int | None = None,
        layers: range | None = None,
        timeout: float | None = None,
    ) -> Departure:
        """Holds blocks for those who will pull them, and does not wait. With no peers, any instance of this TP size may."""
        return self._depart("kvcache.offer", *self._request(id, blocks, peers, tokens, layers), timeout)

    def pull(
        self, id: str, blocks: Blocks, peers: Peers, *, tokens: int | None = None, layers: range | None = None, timeout: float | None = None
    ) -> Arrival:
        """Starts to read a request that the peers offer, now or later. It returns once it has links to them."""
        return self._arrive("kvcache.pull", *self._request(id, blocks, peers, tokens, layers), timeout)

    def pull_from(
        self,
        id: str,
        blocks: Blocks,
        peers: Peers,
        key: str,
        *,
        source_blocks: Blocks = "whole",
        source_layers: range | None = None,
        tokens: int | None = None,
        layers: range | None = None,
        timeout: float | None = None,
    ) -> Arrival:
        """Is pull for what the peers have given a key. source_blocks count within what that names. An engine may pull from itself."""
        ours, request = self._request(id, blocks, peers, tokens, layers)
        whole = is_whole(source_blocks)
        request.update(key=key, split=len(ours), source_whole=whole, source_layers=span("source_layers", source_layers))
        return self._arrive("kvcache.pull_from", ours + (b"" if whole else packed("source_blocks", source_blocks)), request, timeout)

    def add_key(self, key: str, *, timeout: float | None = None) -> None:
        """Names the cache, once the current stream's work is done. Peers may then pull any of its blocks, whatever they hold."""
        _native.call("kvcache.add_key", cache=self, key=key, streams=self._streams(), timeout=timeout)

    def share(self, key: str, blocks: BlockList, *, timeout: float | None = None) -> None:
        """Names and holds finished blocks, once the current stream's work is done. Call reclaim before writing one again."""
        _native.call("kvcache.share", packed("blocks", blocks), cache=self, key=key, streams=self._streams(), timeout=timeout)

    def remove_key(self, key: str) -> None:
        """Takes a key away, if the cache has it. Pulls that have begun go on."""
        _native.call("kvcache.remove_key", cache=self, key=key)

    def reclaim(self, blocks: BlockList) -> None:
        """Cancels every transfer that holds one of the blocks, and removes the keys that share gave them. It waits for no peer."""
        _native.call("kvcache.reclaim", packed("blocks", blocks), cache=self)

    def remap(self) -> None:
        """Registers the tensors anew, after other pages have come to stand behind their addresses. Its transfers fail."""
        self._check_in_place()
        _native.call("kvcache.remap", engine=self._engine, cache=self)

    def _views(self) -> list[View]:
        views = cast("list[View]", self._keep)
        self._as_argument()
        return views

    def _check_in_place(self) -> None:
        check_in_place(self._views(), "close the cache, and register it again")

    def _streams(self) -> list[tuple[int, int]]:
        views = self._views()
        # All are on one device, and this runs for each layer.
        return streams(views[:1] if views[0].device is None or is_torch(views[0].source) else views)

    def _request(self, id: str, blocks: Blocks, peers: Peers, tokens: int | None, layers: range | None) -> tuple[bytes, dict[str, Any]]:
        self._check_in_place()
        if tokens is not None and integer(tokens) == 0:
            raise InvalidError("tokens must be above 0, or None for all that the blocks hold")
        whole = is_whole(blocks)
        return b"" if whole else packed("blocks", blocks), {
            "cache": self,
            "id": id,
            "peers": self._engine._named(peers),
            "whole": whole,
            "tokens": tokens,
            "layers": span("layers", layers),
            "streams": self._streams(),
        }

    def _depart(self, operation: str, payload: bytes, request: dict[str, Any], timeout: float | None) -> Departure:
        return Departure(_native.call(operation, payload, timeout=timeout, **request), f'request "{request["id"]}"', self._streams)

    def _arrive(self, operation: str, payload: bytes, request: dict[str, Any], timeout: float | None) -> Arrival:
        return Arrival(_native.call(operation, payload, timeout=timeout, **request), f'request "{request["id"]}"')
