"""Where a tensor's elements are. python/internal/data/tensor.go is the other side."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._errors import InvalidError

Tensor: TypeAlias = Any
"""A torch tensor, a numpy array, or an object with __cuda_array_interface__. No package is needed to name the type."""

DTYPES = {
    "bool": "BOOL",
    "uint8": "U8",
    "uint16": "U16",
    "uint32": "U32",
    "uint64": "U64",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
    "complex64": "C64",
}
"""Go's name of each dtype, by the name that torch, numpy and ml_dtypes share."""

_TYPESTRS = {"b1": "BOOL", "c8": "C64"} | {f"{kind}{n}": f"{kind.upper()}{8 * n}" for kind in "uif" for n in (1, 2, 4, 8)}
_DEFAULT_STREAM = 1  # CU_STREAM_LEGACY, which torch calls 0.

_known: dict[object, str] = {}  # Asking numpy for a dtype's name takes longer than all the rest.


@dataclass(slots=True, eq=False)
class View:
    """A dense tensor's memory, which stays valid for as long as this does. It can be an argument of a call."""

    name: str
    source: Tensor
    owner: object
    """A torch tensor lets go of its storage when its data is assigned to, so the storage is held as well."""
    address: int
    size: int
    """In bytes."""
    dtype: str
    """As Go spells it."""
    shape: tuple[int, ...]
    device: int | None
    """The CUDA index, or None on the host."""
    unproven: bool = False
    """It is to be written, and only the system can tell whether it may be."""

    def _as_argument(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"name": self.name, "address": self.address, "size": self.size, "dtype": self.dtype, "shape": self.shape}
        if self.device is not None or self.unproven:  # A model has hundreds of tensors, and each field costs at both ends.
            fields.update(device=self.device, unproven=self.unproven)
        return fields

    def has_moved(self) -> bool:
        """Reports whether the tensor has been given other memory since."""
        return self.size > 0 and address_of(self.source) != self.address


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_numpy(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def is_tensor(value: object) -> bool:
    return is_torch(value) or is_numpy(value) or hasattr(value, "__cuda_array_interface__")


def address_of(tensor: Tensor) -> int:
    if is_torch(tensor):
        return int(tensor.data_ptr())
    return int((tensor.__array_interface__ if is_numpy(tensor) else tensor.__cuda_array_interface__)["data"][0])


def view(name: str, tensor: Tensor, *, write: bool = False) -> View:
    """Describes a tensor without a copy, or refuses it by name. write says that Muster will write to it."""
    if is_torch(tensor):
        return _of_torch(name, tensor, write)
    if is_numpy(tensor):
        return _of_numpy(name, tensor, write)
    if hasattr(tensor, "__cuda_array_interface__"):
        try:
            return _of_cuda_array(name, tensor, write)
        except (LookupError, TypeError) as error:
            raise refusal(name, f"its __cuda_array_interface__ is malformed: {error!r}") from None
    raise refusal(name, f"it is a {type(tensor).__name__}, not a torch tensor or a numpy array")


def views(tensors: Tensor | Iterable[Tensor] | Mapping[str, Tensor], argument: str, *, write: bool = False) -> list[View]:
    """Describes one tensor, a list or a dict of them. Those without a name are called after the argument."""
    if is_tensor(tensors) or not isinstance(tensors, Iterable):
        return [view(argument, tensors, write=write)]
    if isinstance(tensors, Mapping):
        return [view(name, tensor, write=write) for name, tensor in named(tensors, argument).items()]
    return [view(f"{argument}[{i}]", tensor, write=write) for i, tensor in enumerate(tensors)]


def named(tensors: object, argument: str) -> Mapping[str, Tensor]:
    if not isinstance(tensors, Mapping):
        raise InvalidError(f"{argument} must be a dict of tensors by name, not a {type(tensors).__name__}")
    for name in tensors:
        if not isinstance(name, str):
            raise InvalidError(f"the keys of {argument} must be names, but one is {name!r}")
    return tensors


def refusal(name: str, why: str) -> InvalidError:
    error = InvalidError(f'tensor "{name}": {why}')
    error.code = "tensor"
    return error


def check_in_place(views: Iterable[View], cure: str) -> None:
    """Refuses to go on with memory that a tensor has left."""
    for each in views:
        if each.has_moved():
            raise moved(each.name, cure)


def moved(name: str, cure: str) -> InvalidError:
    error = refusal(name, f"it has moved since it was registered, as after model.to(...) or an assignment to its data; {cure}")
    error.code = "moved"
    return error


def streams(views: Iterable[View]) -> list[tuple[int, int]]:
    """Returns each GPU and stream whose queued work a call on these must wait for: for torch, this thread's current one."""
    found: set[tuple[int, int]] = set()
    asked: set[int] = set()
    for each in views:
        if each.device is None:
            continue
        if not is_torch(each.source):
            if stream := each.source.__cuda_array_interface__.get("stream", _DEFAULT_STREAM):
                found.add((each.device, stream))
        elif each.device not in asked:
            asked.add(each.device)
            found.add((each.device, sys.modules["torch"].cuda.current_stream(each.device).cuda_stream or _DEFAULT_STREAM))
    return sorted(found)


def _dtype(name: str, dtype: Any) -> str:
    if dtype not in _known:
        spelt = str(dtype).removeprefix("torch.")
        if not getattr(dtype, "isnative", True):
            raise refusal(name, f"its dtype {spelt} is byte-swapped; convert it with astype(dtype.newbyteorder())")
        if spelt not in DTYPES:
            raise refusal(name, f"its dtype {spelt} is not supported; convert it, or view it as one of {', '.join(DTYPES)}")
        _known[dtype] = DTYPES[spelt]
    return _known[dtype]


def _strided(name: str, shape: Iterable[int], strides: Iterable[int], cure: str) -> InvalidError:
    return refusal(name, f"it is not contiguous: shape {tuple(shape)} has strides {tuple(strides)}; {cure}")


def _of_torch(name: str, tensor: Any, write: bool) -> View:
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        cure = "pass its to_local()" if hasattr(tensor, "to_local") else "pass the plain tensors that hold its elements"
        raise refusal(name, f"a {type(tensor).__name__} has no memory of its own; {cure}")
    if not (tensor.is_cpu or (tensor.is_cuda and torch.version.hip is None)):
        cure = "give it memory with to_empty(device=...)" if tensor.is_meta else "only host memory and NVIDIA's GPUs are supported"
        raise refusal(name, f"it is on device {tensor.device}; {cure}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise refusal(name, f"it is {'nested' if tensor.is_nested else tensor.layout}; pass dense tensors")
    try:
        storage, address, shape = tensor.untyped_storage(), tensor.data_ptr(), tuple(tensor.shape)
    except (RuntimeError, ValueError) as error:  # The parameter of a lazy module, or a tensor under vmap.
        raise refusal(name, f"it has no memory: {error}") from None
    dtype, size = _dtype(name, tensor.dtype), tensor.nbytes
    if not tensor.is_contiguous():
        raise _strided(name, shape, tensor.stride(), "use contiguous()")
    if tensor.is_conj() or tensor.is_neg():
        raise refusal(name, "it is a lazily conjugated or negated view; use resolve_conj() and resolve_neg()")
    if size and (not storage.data_ptr() or address + size > storage.data_ptr() + storage.nbytes()):
        raise refusal(name, "its storage has been freed or shrunk")
    device = tensor.get_device() if tensor.is_cuda else None
    # torch has no read-only tensors, but takes read-only memory from others.
    return View(name, tensor, storage, address, size, dtype, shape, device, write and device is None and not storage.resizable())


def _of_numpy(name: str, array: Any, write: bool) -> View:
    dtype, flags = _dtype(name, array.dtype), array.flags
    if hasattr(array, "mask"):
        raise refusal(name, "a masked array would lose its mask; pass its data and its mask")
    if not flags.c_contiguous:
        raise _strided(name, array.shape, array.strides, "use numpy.ascontiguousarray")
    if write and not flags.writeable:
        raise refusal(name, "it is read-only, and would be written to")
    return View(name, array, None, array.ctypes.data, array.nbytes, dtype, array.shape, None)


def _of_cuda_array(name: str, array: Any, write: bool) -> View:
    interface = array.__cuda_array_interface__
    (address, read_only), shape, typestr = interface["data"], tuple(interface["shape"]), interface["typestr"]
    if typestr[0] == ">" or typestr[1:] not in _TYPESTRS:
        raise refusal(name, f"its dtype {typestr} is not supported; view it as integers")
    width, strides = int(typestr[2:]), interface.get("strides")
    if strides and all(shape) and any(n > 1 and strides[i] != width * math.prod(shape[i + 1 :]) for i, n in enumerate(shape)):
        raise _strided(name, shape, strides, "make a contiguous copy")
    if interface.get("mask") is not None:
        raise refusal(name, "a masked array would lose its mask; pass its data and its mask")
    if write and read_only:
        raise refusal(name, "it is read-only, and would be written to")
    # The interface does not say which GPU. A wrong guess is refused when the memory is registered.
    device = int(array.__dlpack_device__()[1]) if hasattr(array, "__dlpack_device__") else 0
    return View(name, array, None, address, width * math.prod(shape), _TYPESTRS[typestr[1:]], shape, device)
