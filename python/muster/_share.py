"""A batch of tensors that peers read from where it is."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _tensor
from ._errors import InvalidError
from ._resource import Resource
from ._tensor import Tensor, View

if TYPE_CHECKING:
    from ._endpoint import Address

_NAMES = {ours: theirs for theirs, ours in _tensor.DTYPES.items()}


class _Listed(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    size: int
    package: str
    region: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Ticket:
    """Lets any number of peers read a share, until that is closed. It is small plain data, to be passed in messages."""

    source: Address
    _service: str
    _tensors: tuple[_Listed, ...]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {each.name: each.shape for each in self._tensors}

    @property
    def bytes(self) -> int:
        return sum(each.size for each in self._tensors)

    def __repr__(self) -> str:
        return f"<muster.Ticket for {len(self._tensors)} tensors of {self.bytes} bytes at {self.source.name or self.source.host_port}>"


class Share(Resource):
    """Keeps tensors alive, and readable by peers. Closing it fails the reads under way; the tensors may change afterwards."""

    def __init__(self, shared: dict[str, Any], source: Address, views: list[View], endpoint: Resource) -> None:
        super().__init__(shared["handle"], "the share", endpoint, views)
        listed = (
            _Listed(view.name, view.dtype, view.shape, view.size, "torch" if _tensor.is_torch(view.source) else "numpy", region)
            for view, region in zip(views, shared["regions"], strict=True)
        )
        self.ticket: Ticket = Ticket(source=source, _service=shared["service"], _tensors=tuple(listed))


def plan_read(ticket: Ticket, into: Mapping[str, Tensor] | None, device: object) -> tuple[dict[str, Any], list[View]]:
    """Returns the arguments of a read, and the tensors that it fills."""
    if not isinstance(ticket, Ticket):
        raise InvalidError(f"ticket must be a Ticket, such as share.ticket, not a {type(ticket).__name__}")
    if into is None:
        into = {each.name: _allocate(each, device) for each in ticket._tensors}
    elif device is not None:
        raise InvalidError("give either into or device")
    offered = {each.name: each for each in ticket._tensors}
    views = _tensor.views(_tensor.named(into, "into"), "into", write=True)
    for view in views:
        if (there := offered.get(view.name)) is None:
            raise _tensor.refusal(view.name, "the share has none of that name")
        if (view.dtype, view.shape) != (there.dtype, there.shape):
            raise _tensor.refusal(
                view.name, f"it is {_NAMES[view.dtype]} {view.shape} here, but {_NAMES[there.dtype]} {there.shape} in the share"
            )
    regions = [offered[view.name].region for view in views]
    return {
        "source": ticket.source,
        "service": ticket._service,
        "tensors": views,
        "regions": regions,
        "streams": _tensor.streams(views),
    }, views


def _allocate(listed: _Listed, device: object) -> Tensor:
    dtype, package = _NAMES[listed.dtype], listed.package if device is None else "torch"
    try:
        module = importlib.import_module(package)
        if package == "torch":
            return module.empty(listed.shape, dtype=getattr(module, dtype), device="cpu" if device is None else device)
        return module.empty(listed.shape, dtype)
    except (ImportError, AttributeError, AssertionError, TypeError, RuntimeError) as error:  # torch asserts that it has CUDA.
        raise _tensor.refusal(listed.name, f"{package} cannot make {dtype} {listed.shape} here: {error}; pass tensors as into") from error
