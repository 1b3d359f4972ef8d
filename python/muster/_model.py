"""A module or a dict of tensors, as Go's package weights takes it."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from . import _tensor
from ._errors import InvalidError
from ._shards import Shard, Sharded, is_dtensor, local_of, shards_of
from ._tensor import Tensor, View

Weights: TypeAlias = Any
"""A torch module, or a dict of tensors, DTensors and Sharded by name, such as a state_dict."""


@dataclass(slots=True)
class _Entry:
    view: View
    shards: list[Shard] = field(default_factory=list)
    dim: int | None = None
    tied: list[str] = field(default_factory=list)

    def _as_argument(self) -> dict[str, Any]:
        fields = self.view._as_argument()
        if self.shards or self.tied:
            fields.update(shards=self.shards, dim=self.dim, tied=self.tied)
        return fields


class Model:
    """Keeps the memory of some weights alive. It can be an argument of a call."""

    def __init__(self, weights: Weights, *, write: bool = False) -> None:
        """With write, tied tensors are listed once, since Go fills no memory twice."""
        if not _is_module(weights) and not isinstance(weights, Mapping):
            raise InvalidError(f"weights must be a torch module or a dict of tensors by name, not a {type(weights).__name__}")
        self._source: Any = weights if _is_module(weights) else dict(_tensor.named(weights, "weights"))
        entries = [entry for name, value in self._state().items() if (entry := _describe(name, value, write))]
        self.views = [entry.view for entry in entries]
        self._entries = _tie(entries) if write else entries
        self._links = _links_of(weights, self.views) if write and _is_module(weights) else None

    def _as_argument(self) -> list[dict[str, Any]]:
        return [entry._as_argument() for entry in self._entries]

    def _state(self) -> Mapping[str, Any]:
        state: Mapping[str, Any] = self._source.state_dict(keep_vars=True) if _is_module(self._source) else self._source
        return state

    def check_in_place(self) -> None:
        """Refuses weights that are no longer in the memory described. A module is asked again, since it may have new parameters."""
        unchanged = self._links is not None and all(table.get(key) is value for table, key, value in self._links)
        if unchanged and all(view.source.data_ptr() == view.address for view in self.views):
            return
        state = self._state()
        for view in self.views:
            now = state.get(view.name)
            tensor = now if now is view.source else _local(now)
            if view.size and (not _tensor.is_tensor(tensor) or _tensor.address_of(tensor) != view.address):
                raise _tensor.moved(view.name, "call attach again")


def _is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def _local(value: Any) -> Tensor:
    if isinstance(value, Sharded):
        return value.tensor
    return local_of(value) if is_dtensor(value) else value


def _describe(name: str, value: Any, write: bool) -> _Entry | None:
    if is_dtensor(value):
        shards = shards_of(name, value)
        return _Entry(_tensor.view(name, local_of(value), write=write), shards) if shards else None
    if not isinstance(value, Sharded):
        return _Entry(_tensor.view(name, value, write=write))
    listed = list(value.shards) if isinstance(value.shards, (list, tuple)) else [value.shards]
    shards = [shard for shard in listed if isinstance(shard, Shard) and isinstance(shard.name, str)]
    if not shards or len(shards) != len(listed):
        raise _tensor.refusal(name, "Sharded needs a Shard, or a list of them, each with a str as its name")
    return _Entry(_tensor.view(name, value.tensor, write=write), shards, value.dim)


def _tie(entries: list[_Entry]) -> list[_Entry]:
    """Makes one entry of those that are the same memory in the same form. Go refuses any other overlap."""
    first: dict[object, _Entry] = {}
    for entry in entries:
        view, names = entry.view, {shard.name for shard in entry.shards} or {entry.view.name}
        slices = repr([replace(shard, name="") for shard in entry.shards])
        key = (view.device, view.address, view.dtype, view.shape, slices) if view.size and len(names) == 1 else id(entry)
        if (kept := first.setdefault(key, entry)) is not entry:
            kept.tied += names
    return list(first.values())


def _links_of(module: Any, views: list[View]) -> list[tuple[dict[str, Any], str, object]] | None:
    """Returns the entries that lead from a module to its tensors, which are far quicker to check than a new state_dict.

    It returns None if state_dict gives other objects, and refuses copies, since the module would never see them filled.
    """
    tensors = list(itertools.chain(module.parameters(), module.buffers()))
    own = {id(tensor) for tensor in tensors}
    if others := [view for view in views if id(view.source) not in own]:
        storages = {_local(tensor).untyped_storage().data_ptr() for tensor in tensors if not tensor.is_sparse}
        for view in others:
            if view.size and (not _tensor.is_torch(view.source) or view.source.untyped_storage().data_ptr() not in storages):
                raise _tensor.refusal(view.name, "state_dict returns a copy of it; attach a dict of the module's live tensors")
        return None
    tables = [table for each in module.modules() for table in (each._modules, each._parameters, each._buffers)]
    if not all(isinstance(table, dict) for table in tables):  # TorchScript's.
        return None
    return [(table, key, value) for table in tables for key, value in table.items()]
