"""The shape of a cache, as plain data."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

from .. import _native
from .._errors import InvalidError
from .._tensor import DTYPES

_NAMES = {theirs: ours for ours, theirs in DTYPES.items()}


def _dtype_name(dtype: object) -> str:
    name = getattr(dtype, "__name__", None) if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise InvalidError(f"dtype must be one of torch's or numpy's, or its name: {', '.join(DTYPES)}; got {dtype!r}")
    return str(name)


def _check(name: str, value: object, *kinds: type) -> None:
    if not isinstance(value, kinds):
        raise InvalidError(f"{name} must be a kvcache.{kinds[0].__name__}, not a {type(value).__name__}")


@dataclass(frozen=True)
class Scales:
    """The factors that go with quantised K and V: one for each block, or for each of its heads, its tokens, or both."""

    dtype: Any
    _: KW_ONLY
    per_head: bool = False
    per_token: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", _dtype_name(self.dtype))

    def _as_argument(self) -> dict[str, Any]:
        return vars(self) | {"dtype": DTYPES[self.dtype]}


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """The shape of a model's cache, and one rank's share of it.

    The ends of a transfer may differ in layers, block_tokens, tp_size and tp_rank.
    """

    layers: int
    heads: int
    """The KV heads of the whole model."""
    head_dim: int
    block_tokens: int
    dtype: Any
    """A dtype of torch or numpy, or its name. It is kept as the name, such as "bfloat16"."""
    tp_size: int = 1
    tp_rank: int = 0
    latent: bool = False
    """The cache has no V, as under MLA."""
    scales: Scales | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", _dtype_name(self.dtype))
        _check("scales", self.scales, Scales, type(None))

    def local_heads(self) -> range:
        """Returns which of the model's heads this rank has."""
        return range(*_native.call("kvcache.local_heads", geometry=self))

    def sources(self, tp_size: int) -> list[int]:
        """Returns the ranks that this one receives from, of an instance of that size."""
        return list(_native.call("kvcache.ranks", geometry=self, tp_size=tp_size))

    def destinations(self, tp_size: int) -> list[int]:
        """Returns the ranks that this one sends to, of an instance of that size."""
        return list(_native.call("kvcache.ranks", geometry=self, tp_size=tp_size, sending=True))

    def _as_argument(self) -> dict[str, Any]:
        return vars(self) | {"dtype": DTYPES[self.dtype]}


@dataclass(frozen=True, kw_only=True)
class Strides:
    """The distances, in bytes, between neighbours along each axis. The elements of one head and token are adjacent."""

    layer: int = 0
    """0 where each layer has tensors of its own."""
    kv: int = 0
    """From K to V, or 0 where they are separate tensors."""
    block: int = 0
    head: int = 0
    token: int = 0

    def _as_argument(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True)
class Layout:
    """Describes the memory of a cache. The class methods return the usual ones."""

    geometry: Geometry
    blocks: int
    _: KW_ONLY
    strides: Strides = Strides()
    """All zeros stand for the dense order [block, head, token, dim]."""
    scale_strides: Strides = Strides()

    def __post_init__(self) -> None:
        _check("geometry", self.geometry, Geometry)
        _check("strides", self.strides, Strides)
        _check("scale_strides", self.scale_strides, Strides)

    @classmethod
    def fastdeploy(cls, geometry: Geometry, blocks: int) -> Layout:
        """A K and a V tensor for each layer, both [block, head, token, dim]."""
        return _preset("fastdeploy", geometry, blocks)

    @classmethod
    def sglang(cls, geometry: Geometry, blocks: int) -> Layout:
        """A K and a V tensor for each layer, both [token, head, dim]. A block is a page."""
        return _preset("sglang", geometry, blocks)

    @classmethod
    def vllm(cls, geometry: Geometry, blocks: int, order: str) -> Layout:
        """K and V in one tensor, in an order such as "NHD", [2, block, token, head, dim]. docs/kv-cache.md lists them."""
        return _preset("vllm", geometry, blocks, order)

    @classmethod
    def mla(cls, *, layers: int, latent_dim: int, block_tokens: int, dtype: Any, blocks: int, tp_size: int = 1, tp_rank: int = 0) -> Layout:
        """One tensor for each layer, [block, token, latent], which is the same on every rank."""
        geometry = Geometry(
            layers=layers,
            heads=1,
            head_dim=latent_dim,
            block_tokens=block_tokens,
            dtype=dtype,
            tp_size=tp_size,
            tp_rank=tp_rank,
            latent=True,
        )
        return cls.sglang(geometry, blocks)

    def tensor_sizes(self) -> list[int]:
        """Returns the bytes of each tensor: by layer, K before V, as far as they are separate; and then the scales."""
        return measure(self)[1]

    def _as_argument(self) -> dict[str, Any]:
        return vars(self)


def _preset(preset: str, geometry: Geometry, blocks: int, order: str = "") -> Layout:
    _check("geometry", geometry, Geometry)
    return layout_from(_native.call("kvcache.preset", preset=preset, geometry=geometry, blocks=blocks, order=order))


def measure(layout: Layout) -> tuple[Layout, list[int]]:
    """Checks a layout. Returns it with its defaults filled in, and the bytes of each tensor."""
    _check("layout", layout, Layout)
    measured = _native.call("kvcache.measure", layout=layout)
    return layout_from(measured["layout"]), measured["sizes"]


def layout_from(reply: dict[str, Any]) -> Layout:
    def renamed(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"dtype": _NAMES.get(fields["dtype"], fields["dtype"])}

    geometry, scales = renamed(reply["geometry"]), renamed(reply["geometry"]["scales"])
    geometry["scales"] = Scales(**scales) if scales["dtype"] else None
    return Layout(
        Geometry(**geometry), reply["blocks"], strides=Strides(**reply["strides"]), scale_strides=Strides(**reply["scale_strides"])
    )
