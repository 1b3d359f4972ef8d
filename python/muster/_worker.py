"""Who this process is in its job or spawn."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from . import _native
from ._collectives import NCCLOptions, ProcessGroup
from ._endpoint import Address, Endpoint, RDMAOptions, link_options
from ._errors import InvalidError
from ._resource import Resource


@dataclass(frozen=True)
class Peer:
    """Names a worker of the same group or job, through all of its restarts. It is plain data."""

    role: str
    """A role of the job. For actors it is the name of their spawn, if that has one, and else their role."""
    rank: int = 0
    _: KW_ONLY
    instance: int = 0

    def _as_argument(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True, kw_only=True)
class GPU:
    """A device of a worker's bundle."""

    index: int
    """The node's number for it, not this process's. With one GPU, that is cuda:LOCAL_RANK."""
    uuid: str
    model: str
    memory: int
    simulated: bool


class Listing(Resource):
    """An address that a worker's peers can find, until this is closed."""


class Worker(Resource):
    """Says who this worker is, and owns its endpoints and groups. current_worker returns it."""

    def __init__(self, attached: dict[str, Any]) -> None:
        super().__init__(attached["handle"], "the worker")
        self._name: str = attached["name"]
        self.role: str = attached["role"]
        self.instance: int = attached["instance"]
        self.rank: int = attached["rank"]
        self.world_size: int = attached["world_size"]
        self.bundle: int = attached["bundle"]
        self.node: str = attached["node"]
        self.generation: int = attached["generation"]
        """1 at first, and grows with each restart. Use it to fence outside writes."""
        self.gpus: tuple[GPU, ...] = tuple(GPU(**gpu) for gpu in attached["gpus"] or ())
        self.accelerator: str = attached["accelerator"]
        """The kind of device in its bundle, such as "GPU" or "NPU", or empty."""
        self.devices: tuple[int, ...] = tuple(attached["devices"] or ())
        """The node's indices of those."""
        self.nics: tuple[str, ...] = tuple(attached["nics"] or ())
        """The RDMA devices that are nearest to its GPUs."""
        self.peer: Peer = Peer(**attached["peer"])
        """What its peers call it."""

    def __repr__(self) -> str:
        return f"<muster.Worker {self._name}>"

    def __str__(self) -> str:
        return self._name

    def open_endpoint(
        self,
        *,
        backends: Sequence[str] | None = None,
        encrypt: bool = False,
        rdma: RDMAOptions | None = None,
        across_namespaces: bool = False,
    ) -> Endpoint:
        """Opens an endpoint on the node's data interface, to which any worker of the cluster can link."""
        opened = _native.call("worker.open_endpoint", worker=self, **link_options(backends, encrypt, rdma, across_namespaces))
        return Endpoint.__new__(Endpoint)._adopt(opened, self)

    def join_group(
        self,
        name: str,
        *,
        members: Sequence[Peer] | None = None,
        nccl: NCCLOptions | None = None,
        backends: Sequence[str] | None = None,
        encrypt: bool = False,
        rdma: RDMAOptions | None = None,
        across_namespaces: bool = False,
        timeout: float | None = None,
    ) -> ProcessGroup:
        """Forms a group of the ranks of this instance or spawn, or of members, in order of rank. All call it with the same name.

        It uses nccl if every member has a real GPU of its own. backends insists on "nccl", or without that on the host.
        """
        if members is not None and not isinstance(members, Sequence):
            raise InvalidError(f"members must be a list of Peers, not a {type(members).__name__}")
        peers = None if members is None else [checked_peer(member) for member in members]
        options = link_options(backends, encrypt, rdma, across_namespaces)
        joined = _native.call("worker.join_group", worker=self, name=name, members=peers, nccl=nccl, timeout=timeout, **options)
        return ProcessGroup(joined, self)

    def publish(self, name: str, address: Address, *, timeout: float | None = None) -> Listing:
        """Lets this worker's peers find an address under a name, until the listing or the worker is closed."""
        if not isinstance(address, Address):
            raise InvalidError(f"address must be an Address, such as endpoint.address, not a {type(address).__name__}")
        return Listing(_native.call("worker.publish", worker=self, name=name, address=address, timeout=timeout), "the listing", self)

    def find(self, peer: Peer, name: str, *, timeout: float | None = None) -> Address:
        """Returns the address that a peer has published. It waits while the peer starts, restarts or has not published that."""
        return Address(**_native.call("worker.find", worker=self, peer=checked_peer(peer), name=name, timeout=timeout))


def checked_peer(peer: object) -> Peer:
    if not isinstance(peer, Peer):
        raise InvalidError(f'a peer must be a Peer, such as Peer("trainer", 0), not a {type(peer).__name__}')
    return peer


_current: Worker | None = None
_choosing = threading.Lock()


def current_worker(*, timeout: float | None = None) -> Worker:
    """Returns the worker that this process is, or descends from: an actor, or a command of `muster run` or a job file.

    There is one for the process, until it is closed. Elsewhere it raises InvalidError, with the code "not_worker".
    """
    global _current
    _native.library()  # A fork must not be given its parent's.
    if (known := _current) is not None and not known._closed:
        return known
    _native.share_environment()
    attached = Worker(_native.call("worker.attach", timeout=timeout))
    with _choosing:
        if _current is None or _current._closed:
            _current = attached
        chosen = _current
    if chosen is not attached:  # Another thread was quicker.
        attached.close()
    return chosen
