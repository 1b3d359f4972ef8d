"""Endpoints, through which bulk data goes from process to process."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from . import _future, _native, _tensor
from ._errors import InvalidError, MusterError
from ._future import Future
from ._resource import Resource
from ._share import Share, Ticket, plan_read
from ._tensor import Tensor


@dataclass(frozen=True)
class Address:
    """Names an endpoint. It is plain data, to be passed in messages."""

    host_port: str
    """Empty for an endpoint that only dials."""
    name: str = ""
    """Stands for the endpoint in errors."""
    generation: int = 0
    """Differs each time an endpoint is opened, so that an old address is refused. 0 dials whoever listens there."""
    via: str = ""
    """The local IP address to dial from."""

    def _as_argument(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True, kw_only=True)
class RDMAOptions:
    """Overrides what the rdma back end chooses by itself. docs/rdma.md describes each."""

    nics: Sequence[str] = ()
    gpu: int | None = None
    gid_index: int | None = None
    mtu: int = 0
    service_level: int = 0
    traffic_class: int = 0
    ack_timeout: int = 0
    queue_pairs: int = 0
    strict_ordering: bool = False
    stage_gpu: bool = False
    flush: bool = False

    def _as_argument(self) -> dict[str, Any]:
        return asdict(self)


def required(**arguments: object) -> None:
    """Refuses None, which Go would take for 0."""
    for name, value in arguments.items():
        if value is None:
            raise InvalidError(f"{name} must not be None")


def key_bytes(key: bytes | str) -> bytes:
    """Returns a key as the payload of a call."""
    if isinstance(key, str):
        return key.encode()
    if isinstance(key, (bytes, bytearray)):
        return bytes(key)
    raise InvalidError(f"key must be bytes or a str, not a {type(key).__name__}")


def link_options(backends: Sequence[str] | None, encrypt: bool, rdma: RDMAOptions | None, across_namespaces: bool) -> dict[str, Any]:
    """Returns the arguments that all which opens an endpoint has in common."""
    _native.share_environment()
    return {"backends": backends, "encrypt": encrypt, "rdma": rdma, "across_namespaces": across_namespaces}


class Endpoint(Resource):
    """Holds a process's registered tensors and its links to peers. Closing it ends all that runs on it.

    In a cluster, use Worker.open_endpoint, which needs neither a key nor an address.
    """

    backends: tuple[str, ...]
    """The ways in which it can move bytes, best first. A link takes the first that works at both ends."""

    def __init__(
        self,
        *,
        key: bytes | str,
        listen: str | None = None,
        advertise: str | None = None,
        name: str = "",
        silence: float = 5.0,
        backends: Sequence[str] | None = None,
        encrypt: bool = False,
        rdma: RDMAOptions | None = None,
        across_namespaces: bool = False,
    ) -> None:
        """Opens an endpoint outside a cluster. Peers share the key, of at least 32 bytes.

        listen is a "host:port", where port 0 takes a free one; without it the endpoint only dials.
        A peer that is silent for `silence` seconds is lost.
        """
        options = link_options(backends, encrypt, rdma, across_namespaces)
        opened = _native.call("endpoint.open", key_bytes(key), listen=listen, advertise=advertise, name=name, silence=silence, **options)
        self._adopt(opened, None)

    def _adopt(self, opened: dict[str, Any], parent: Resource | None) -> Endpoint:
        self._lent: dict[int, object] = {}
        Resource.__init__(self, opened["handle"], "the endpoint", parent)
        self.backends = tuple(opened["backends"])
        return self

    @property
    def address(self) -> Address:
        """What a peer needs to reach this endpoint."""
        return Address(**_native.call("endpoint.address", endpoint=self))

    def share(self, tensors: Mapping[str, Tensor], *, timeout: float | None = None) -> Share:
        """Lets peers read a batch of any size, without a copy. It must not change until the share is closed."""
        views = _tensor.views(_tensor.named(tensors, "tensors"), "tensors")
        with self._lending(views):
            source, streams = self.address, _tensor.streams(views)
            return Share(_native.call("share.open", endpoint=self, tensors=views, streams=streams, timeout=timeout), source, views, self)

    def read(
        self, ticket: Ticket, *, into: Mapping[str, Tensor] | None = None, device: object = None, timeout: float | None = None
    ) -> dict[str, Tensor]:
        """Returns a copy of a peer's share: torch tensors or numpy arrays as there, in host memory.

        With a torch device, they are all tensors on that. With into, it fills those tensors, and reads no others.
        """
        arguments, views = plan_read(ticket, into, device)
        _native.call("share.read", endpoint=self, keep=views, timeout=timeout, **arguments)
        return {view.name: view.source for view in views}

    def start_read(
        self, ticket: Ticket, *, into: Mapping[str, Tensor] | None = None, device: object = None, timeout: float | None = None
    ) -> Future[dict[str, Tensor]]:
        """Is read in the background."""
        arguments, views = plan_read(ticket, into, device)
        tensors = {view.name: view.source for view in views}
        return _future.start(
            "the read of a share", "share.read", lambda _: tensors, endpoint=self, keep=views, timeout=timeout, **arguments
        )

    @contextlib.contextmanager
    def _lending(self, memory: object) -> Iterator[None]:
        """Covers a call that registers memory, and the making of the Resource that keeps it from then on.

        After Ctrl-C, Go undoes the registration only a moment later, so the memory then stays until this endpoint closes.
        """
        self._lent[id(memory)] = memory
        try:
            yield
        except MusterError:
            self._lent.pop(id(memory), None)
            raise
        self._lent.pop(id(memory), None)

    def _let_go(self) -> None:
        super()._let_go()
        self._lent.clear()


def checked_endpoint(endpoint: object) -> Endpoint:
    if not isinstance(endpoint, Endpoint):
        raise InvalidError(f"endpoint must be an Endpoint, as from current_worker().open_endpoint(), not a {type(endpoint).__name__}")
    return endpoint
