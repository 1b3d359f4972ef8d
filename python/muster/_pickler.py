"""cloudpickle, corrected for the code of scripts and for torch tensors."""

from __future__ import annotations

import functools
import io
import marshal
import pickle
import sys
import types
import weakref
from collections import ChainMap
from collections.abc import Callable
from typing import Any, ClassVar

import cloudpickle


def _reduce_code(code: types.CodeType) -> tuple[Any, ...]:
    """cloudpickle drops the file's name, which tracebacks need. Both ends have one version of Python, so marshal serves."""
    return marshal.loads, (marshal.dumps(code),)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _reduce_cached(cached: Any) -> Any:
    """functools pickles a cached function by name, which a script's does not have elsewhere. It starts there with an empty cache."""
    module = cached.__module__
    importable = module != "__main__" and module in sys.modules and module not in cloudpickle.list_registry_pickle_by_value()
    if importable and "<locals>" not in cached.__qualname__:
        return cached.__qualname__
    return _cached, (cached.__wrapped__, cached.cache_parameters())


def _reduce_tensor(torch: Any, tensor: Any) -> Any:
    """torch would send all the storage of a slice, and cannot read its own pickles of the newer dtypes."""
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized or vars(tensor):
        return NotImplemented
    if str(tensor.dtype).startswith(("torch.float8", "torch.uint16", "torch.uint32", "torch.uint64")):
        integers = getattr(torch, f"int{8 * tensor.element_size()}")
        return _viewed, (tensor.detach().view(integers), tensor.dtype, tensor.requires_grad)
    if tensor.untyped_storage().nbytes() > tensor.nbytes:
        return _viewed, (tensor.detach().clone(), tensor.dtype, tensor.requires_grad)
    return NotImplemented


def _viewed(tensor: Any, dtype: object, requires_grad: bool) -> object:
    return tensor.view(dtype).requires_grad_(requires_grad)


# Whether each class that has travelled by value was defined in this process.
_defined_here: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()


def _fill_copy(cls: type, filling: tuple[Callable[[type, object], object], object]) -> None:
    """cloudpickle would also fill the original when it comes back: its attributes would be reset, and its methods lose their globals."""
    if not _defined_here.setdefault(cls, False):
        fill, state = filling
        fill(cls, state)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    dispatch_table: ClassVar[ChainMap[type, Any]] = ChainMap(
        {types.CodeType: _reduce_code, type(functools.cache(abs)): _reduce_cached}, *cloudpickle.Pickler.dispatch_table.maps
    )

    def reducer_override(self, value: object) -> Any:
        if (torch := sys.modules.get("torch")) and type(value) is getattr(torch, "Tensor", None):
            return _reduce_tensor(torch, value)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or not isinstance(value, type) or len(reduced) != 6:
            return reduced
        make, arguments, state, items, pairs, fill = reduced
        _defined_here.setdefault(value, True)
        return make, arguments, (fill, state), items, pairs, _fill_copy


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()
