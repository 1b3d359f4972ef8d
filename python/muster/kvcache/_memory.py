"""The tensors that a layout describes: checking the caller's, and making new ones."""

from __future__ import annotations

import importlib
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._allocation import allocate_host
from .._endpoint import Endpoint
from .._errors import InvalidError
from .._tensor import DTYPES, Tensor, View, is_numpy, is_tensor, is_torch, refusal, view
from ._layout import Layout, Strides

Axes: TypeAlias = list[tuple[int, int]]
"""The length of each, and its stride in bytes."""

_ALIGNMENT = 256  # That of CUDA's own allocations, which kernels count on.


@dataclass(frozen=True)
class Form:
    """What a layout wants of one tensor."""

    name: str
    dtype: str
    width: int
    """The bytes of an element."""
    axes: Axes
    """From the outermost in."""
    axis_names: tuple[str, ...]
    size: int

    def __str__(self) -> str:
        return f"[{', '.join(self.axis_names)}] of {_shown(self.axes)}"

    @property
    def shape(self) -> list[int]:
        return [length for length, _ in self.axes]

    @property
    def strides(self) -> list[int]:
        return [stride for _, stride in self.axes]


def _shown(axes: Axes) -> str:
    return f"shape {tuple(length for length, _ in axes)} with strides of {tuple(stride for _, stride in axes)} bytes"


def forms(layout: Layout, sizes: Sequence[int]) -> list[Form]:
    """Returns the form of each tensor of a measured layout, in order."""
    geometry, scales = layout.geometry, layout.geometry.scales
    heads, tokens, parts = len(geometry.local_heads()), geometry.block_tokens, ["latent"] if geometry.latent else ["K", "V"]
    found: list[Form] = []

    def add(suffix: str, dtype: str, strides: Strides, heads: int, tokens: int, dim: int) -> None:
        width = _width(dtype)
        axes = {"layer": (geometry.layers, strides.layer), "kv": (len(parts), strides.kv)}
        axes = {name: axis for name, axis in axes.items() if axis[1]}
        axes |= {"block": (layout.blocks, strides.block), "head": (heads, strides.head), "token": (tokens, strides.token)}
        # An axis of length 1 has the stride of the one outside it.
        axes = dict(sorted(axes.items(), key=lambda named: named[1][::-1], reverse=True)) | {"dim": (dim, width)}
        layers = ["all layers"] if strides.layer else [f"layer {layer}" for layer in range(geometry.layers)]
        for layer, part in itertools.product(layers, [" and ".join(parts)] if strides.kv else parts):
            found.append(Form(f"{part}{suffix} of {layer}", dtype, width, list(axes.values()), tuple(axes), sizes[len(found)]))

    add("", geometry.dtype, layout.strides, heads, tokens, geometry.head_dim)
    if scales:
        add(" scales", scales.dtype, layout.scale_strides, heads if scales.per_head else 1, tokens if scales.per_token else 1, 1)
    return found


def _width(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) // 8 if bits else 1


def views_of(tensors: Iterable[Tensor], wanted: list[Form]) -> list[View]:
    """Returns the memory of the caller's tensors, and refuses any that is not as the layout says."""
    if isinstance(tensors, Mapping) or is_tensor(tensors) or not isinstance(tensors, Iterable):
        raise InvalidError(f"tensors must be a list, by layer and K before V, not a {type(tensors).__name__}")
    listed = list(tensors)
    if len(listed) != len(wanted):
        raise InvalidError(f'the layout has {len(wanted)} tensors, from "{wanted[0].name}" to "{wanted[-1].name}"; got {len(listed)}')
    views = [_view_of(tensor, form) for tensor, form in zip(listed, wanted, strict=True)]
    for each in views:
        if each.device != views[0].device:
            raise refusal(each.name, f'it is not on the device of "{views[0].name}"; a cache is all on the host, or all on one GPU')
    return views


def _view_of(tensor: Tensor, form: Form) -> View:
    """Unlike other tensors, a cache's may be permuted or padded, since the layout has strides."""
    flat, axes = _spanned(tensor)
    found = view(form.name, flat, write=True)
    found.source = tensor
    if found.dtype != DTYPES[form.dtype]:
        given = next(name for name, spelt in DTYPES.items() if spelt == found.dtype)
        raise refusal(form.name, f"its dtype is {given}, and the layout's is {form.dtype}")
    if axes is None:
        strides = itertools.accumulate(reversed(found.shape), lambda stride, length: stride * length, initial=form.width)
        axes = list(zip(reversed(found.shape), strides, strict=False))[::-1]
    if not _fits(axes, form):
        raise refusal(form.name, f"it has {_shown(axes)}, and the layout needs {form}")
    return found


def _spanned(tensor: Tensor) -> tuple[Tensor, Axes | None]:
    """Returns a strided tensor as all from its first element to its last, with its axes. Any other stays as it is."""
    if is_numpy(tensor) and not tensor.flags.c_contiguous and min(tensor.strides) >= 0 and not hasattr(tensor, "mask"):
        axes = list(zip(tensor.shape, tensor.strides, strict=True))
        as_strided = importlib.import_module("numpy.lib.stride_tricks").as_strided
        return as_strided(tensor, (_extent(axes, tensor.itemsize) // tensor.itemsize,), (tensor.itemsize,)), axes
    if is_torch(tensor) and str(tensor.layout) == "torch.strided" and not tensor.is_nested and not tensor.is_contiguous():
        width = tensor.element_size()
        axes = [(length, stride * width) for length, stride in zip(tensor.shape, tensor.stride(), strict=True)]
        try:
            return tensor.detach().as_strided((_extent(axes, width) // width,), (1,)), axes
        except RuntimeError:  # It has no such storage, as view will say.
            pass
    return tensor, None


def _extent(axes: Axes, width: int) -> int:
    return width + sum((length - 1) * stride for length, stride in axes)


def _runs(axes: Axes, width: int) -> Axes:
    """Returns the same bytes in the fewest axes, from the innermost out. The first has a stride of 1."""
    runs = [(width, 1)]
    for length, stride in sorted((axis for axis in axes if axis[0] != 1), key=lambda axis: axis[1]):
        if stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * length, runs[-1][1]
        else:
            runs.append((length, stride))
    return runs


def _fits(axes: Axes, form: Form) -> bool:
    """A tensor fits if it holds all of the layout's elements, and each of its axes is one of the layout's, or several merged."""
    if not {stride for length, stride in axes if length != 1} <= set(form.strides):
        return False
    given, needed = _runs(axes, form.width), _runs(form.axes, form.width)
    if len(given) == 1:
        return given[0][0] >= _extent(form.axes, form.width)
    return given[:-1] == needed[:-1] and given[-1][1] == needed[-1][1] and given[-1][0] >= needed[-1][0]


def allocate(endpoint: Endpoint, wanted: list[Form], device: object, numpy: bool) -> list[Tensor]:
    """Returns tensors of zeros in one allocation, which lasts as long as any of them."""
    if any(stride % form.width for form in wanted for stride in form.strides):
        raise InvalidError("to be allocated, a layout needs strides that are whole elements; they are given in bytes")
    *offsets, size = itertools.accumulate((-(-form.size // _ALIGNMENT) * _ALIGNMENT for form in wanted), initial=0)
    placed = list(zip(wanted, offsets, strict=True))
    try:
        library = importlib.import_module("numpy" if numpy else "torch")
        if numpy:
            if device != "cpu":
                raise ValueError("numpy has arrays only on the host")
            memory = allocate_host(endpoint, size)
            return [library.ndarray(form.shape, form.dtype, memory, offset, form.strides) for form, offset in placed]
        whole = _torch_bytes(library, endpoint, size, device)
        return [
            whole[offset:].view(getattr(library, form.dtype)).as_strided(form.shape, [stride // form.width for stride in form.strides])
            for form, offset in placed
        ]
    except (ImportError, TypeError, ValueError, RuntimeError, AssertionError) as error:  # The last is torch's, for a build without CUDA.
        raise InvalidError(f"cannot allocate a cache with device={device!r} and numpy={numpy!r}: {error}") from None


def _torch_bytes(torch: Any, endpoint: Endpoint, size: int, device: object) -> Tensor:
    if torch.device(device).type == "cpu":
        return torch.frombuffer(allocate_host(endpoint, size), dtype=torch.uint8)
    return torch.zeros(size, dtype=torch.uint8, device=device)
