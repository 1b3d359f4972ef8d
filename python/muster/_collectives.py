"""Process groups, and their collectives."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from . import _future, _native, _tensor
from ._endpoint import RDMAOptions, key_bytes, link_options, required
from ._errors import InvalidError, MusterError
from ._future import Future
from ._resource import Resource
from ._tensor import Tensor, View

Reduction: TypeAlias = Literal["sum", "product", "min", "max", "average"]
Tensors: TypeAlias = Tensor | Iterable[Tensor] | Mapping[str, Tensor]

_Call: TypeAlias = tuple[dict[str, Any], list[View]]
"""The arguments of one collective, and all the tensors that it touches."""


@dataclass(frozen=True, kw_only=True)
class NCCLOptions:
    """Configures the nccl back end. docs/nccl.md describes each."""

    gpu: int | None = None
    """The CUDA index of this rank's GPU. The default is 0, and in a worker its own."""
    library: str = ""
    env: dict[str, str] = field(default_factory=dict)
    unchecked: bool = False

    def _as_argument(self) -> dict[str, Any]:
        return asdict(self)


class ProcessGroup(Resource):
    """Runs collectives among a fixed set of ranks. Worker.join_group and join_group return one.

    Every rank makes the same calls in the same order. Each takes one tensor, or a list or dict of them, and works in place.
    A start_ form returns at once, and its tensors must be left alone until its future is done. Calls run in the order made.
    Any error ends the group on every rank, a time-out and Ctrl-C too, and names the rank at fault.
    """

    def __init__(self, joined: dict[str, Any], parent: Resource | None = None) -> None:
        super().__init__(joined["handle"], "the process group", parent)
        self.rank: int = joined["rank"]
        self.size: int = joined["size"]
        self.backend: str = joined["backend"]
        """Either "nccl", or on the host the slowest back end among the ranks."""

    def __repr__(self) -> str:
        return f"<muster.ProcessGroup rank {self.rank} of {self.size} over {self.backend}>"

    def broadcast(self, tensors: Tensors, *, root: int = 0, timeout: float | None = None) -> None:
        """Gives every rank the root's tensors."""
        self._run("broadcast", timeout, _plain, tensors, root != self.rank, root=root)

    def all_reduce(self, tensors: Tensors, *, reduction: Reduction = "sum", timeout: float | None = None) -> None:
        """Combines the ranks' tensors. Every rank gets the same bits."""
        self._run("all_reduce", timeout, _plain, tensors, True, reduction=reduction)

    def reduce(self, tensors: Tensors, *, root: int = 0, reduction: Reduction = "sum", timeout: float | None = None) -> None:
        """Combines the ranks' tensors into the root's, and leaves the others' alone."""
        self._run("reduce", timeout, _plain, tensors, root == self.rank, root=root, reduction=reduction)

    def all_gather(self, whole: Tensors, part: Tensors, *, timeout: float | None = None) -> None:
        """Fills whole with the part of every rank, in rank order."""
        self._run("all_gather", timeout, _partitions, whole, part, True)

    def reduce_scatter(self, whole: Tensors, part: Tensors, *, reduction: Reduction = "sum", timeout: float | None = None) -> None:
        """Combines the ranks' wholes, and fills part with this rank's share."""
        self._run("reduce_scatter", timeout, _partitions, whole, part, False, reduction=reduction)

    def barrier(self, *, timeout: float | None = None) -> None:
        """Returns once every rank has called it."""
        self._run("barrier", timeout, _plain, (), False)

    def send(self, tensors: Tensors, rank: int, *, timeout: float | None = None) -> None:
        """Gives tensors to a rank, and may wait until that one receives them."""
        self._run("send", timeout, _plain, tensors, False, rank=rank)

    def receive(self, tensors: Tensors, rank: int, *, timeout: float | None = None) -> None:
        """Fills tensors from a rank's next send, which has as many, of the same dtypes and sizes."""
        self._run("receive", timeout, _plain, tensors, True, rank=rank)

    def exchange(self, *, sends: Mapping[int, Tensors], receives: Mapping[int, Tensors], timeout: float | None = None) -> None:
        """Sends to and receives from several ranks at once, so that ranks in a ring do not wait for each other."""
        self._run("exchange", timeout, _messages, sends, receives)

    def start_broadcast(self, tensors: Tensors, *, root: int = 0, timeout: float | None = None) -> Future[None]:
        return self._start("broadcast", timeout, _plain, tensors, root != self.rank, root=root)

    def start_all_reduce(self, tensors: Tensors, *, reduction: Reduction = "sum", timeout: float | None = None) -> Future[None]:
        return self._start("all_reduce", timeout, _plain, tensors, True, reduction=reduction)

    def start_reduce(self, tensors: Tensors, *, root: int = 0, reduction: Reduction = "sum", timeout: float | None = None) -> Future[None]:
        return self._start("reduce", timeout, _plain, tensors, root == self.rank, root=root, reduction=reduction)

    def start_all_gather(self, whole: Tensors, part: Tensors, *, timeout: float | None = None) -> Future[None]:
        return self._start("all_gather", timeout, _partitions, whole, part, True)

    def start_reduce_scatter(
        self, whole: Tensors, part: Tensors, *, reduction: Reduction = "sum", timeout: float | None = None
    ) -> Future[None]:
        return self._start("reduce_scatter", timeout, _partitions, whole, part, False, reduction=reduction)

    def start_barrier(self, *, timeout: float | None = None) -> Future[None]:
        return self._start("barrier", timeout, _plain, (), False)

    def start_send(self, tensors: Tensors, rank: int, *, timeout: float | None = None) -> Future[None]:
        return self._start("send", timeout, _plain, tensors, False, rank=rank)

    def start_receive(self, tensors: Tensors, rank: int, *, timeout: float | None = None) -> Future[None]:
        return self._start("receive", timeout, _plain, tensors, True, rank=rank)

    def start_exchange(
        self, *, sends: Mapping[int, Tensors], receives: Mapping[int, Tensors], timeout: float | None = None
    ) -> Future[None]:
        return self._start("exchange", timeout, _messages, sends, receives)

    def abort(self, reason: str) -> None:
        """Ends the group on every rank, whose calls raise TransferError with the reason. It does not wait."""
        _native.call("collective.abort", group=self, reason=reason)

    def check(self) -> None:
        """Raises the error that has ended the group, if one has, even while no call is under way."""
        _native.call("collective.check", group=self)

    def _run(self, operation: str, timeout: float | None, describe: Callable[..., _Call], *given: object, **options: object) -> None:
        with aborting(self):
            text, views = self._encode(operation, describe(*given), options)
            _native.run(text, b"", timeout, views)

    def _start(
        self, operation: str, timeout: float | None, describe: Callable[..., _Call], *given: object, **options: object
    ) -> Future[None]:
        with aborting(self):
            text, views = self._encode(operation, describe(*given), options)
            return _future.Started(operation, text, b"", timeout, lambda _: None, views)

    def _encode(self, operation: str, call: _Call, options: dict[str, object]) -> tuple[bytes, list[View]]:
        required(**options)
        arguments, views = call
        return _native.encode("collective." + operation, {"group": self, "streams": _tensor.streams(views), **arguments, **options}), views


def _plain(tensors: Tensors, write: bool) -> _Call:
    views = _tensor.views(tensors, "tensors", write=write)
    return {"tensors": views}, views


def _partitions(whole: Tensors, part: Tensors, gather: bool) -> _Call:
    wholes, parts = _tensor.views(whole, "whole", write=gather), _tensor.views(part, "part", write=not gather)
    if len(wholes) != len(parts):
        raise InvalidError(f"whole has {len(wholes)} tensors, but part has {len(parts)}")
    return {"tensors": wholes, "parts": parts}, wholes + parts


def _messages(sends: Mapping[int, Tensors], receives: Mapping[int, Tensors]) -> _Call:
    arguments: dict[str, Any] = {"sends": [], "receives": []}
    touched: list[View] = []
    for side, messages in ("sends", sends), ("receives", receives):
        if not isinstance(messages, Mapping):
            raise InvalidError(f"{side} must be a dict of tensors by rank, not a {type(messages).__name__}")
        for rank, tensors in messages.items():
            required(rank=rank)
            views = _tensor.views(tensors, f"{side}[{rank}]", write=side == "receives")
            arguments[side].append({"rank": rank, "tensors": views})
            touched += views
    return arguments, touched


@contextlib.contextmanager
def aborting(*groups: ProcessGroup | None) -> Iterator[None]:
    """Ends the groups if an argument is refused before Go's own call has begun, since the other ranks would wait for ever."""
    for group in groups:
        if group is not None and not isinstance(group, ProcessGroup):
            raise InvalidError(f"a group must be Muster's ProcessGroup, from join_group, not {type(group)}")
    try:
        yield
    except InvalidError as error:
        if error.code in ("invalid", "tensor", "moved"):  # Go's own refusals have other codes, and reach every rank.
            for group in filter(None, groups):
                with contextlib.suppress(MusterError):
                    group.abort(str(error))
        raise


def join_group(
    master: str,
    *,
    rank: int,
    size: int,
    key: bytes | str,
    host_store: bool = False,
    name: str = "",
    address: str | None = None,
    hosts: Sequence[str] = (),
    store_allow: Sequence[str] = (),
    silence: float = 5.0,
    nccl: NCCLOptions | None = None,
    backends: Sequence[str] | None = None,
    encrypt: bool = False,
    rdma: RDMAOptions | None = None,
    across_namespaces: bool = False,
    timeout: float | None = None,
) -> ProcessGroup:
    """Forms a group outside a cluster, through the store at the "host:port" master. It returns once every rank has called it.

    One rank sets host_store, unless torch or a node hosts that. The group is on the host, unless nccl is given or backends lists it.
    docs/process-groups.md describes the other arguments.
    """
    required(master=master, rank=rank, size=size)
    place = {"master": master, "rank": rank, "size": size, "name": name, "address": address, "silence": silence, "nccl": nccl}
    store = {"host_store": host_store, "hosts": hosts, "store_allow": store_allow}
    options = place | store | link_options(backends, encrypt, rdma, across_namespaces)
    return ProcessGroup(_native.run(_native.encode("collective.join", options), key_bytes(key), timeout))
