"""Moves the KV cache of requests from prefill workers to decode workers. docs/python/kv-cache.md is the manual."""

from ._cache import Cache
from ._engine import Engine, LinkStatus, Role
from ._layout import Geometry, Layout, Scales, Strides
from ._rank_table import RankDevice, parse_rank_table
from ._request import Peer
from ._transfer import Arrival, Departure, Result

__all__ = [
    "Arrival",
    "Cache",
    "Departure",
    "Engine",
    "Geometry",
    "Layout",
    "LinkStatus",
    "Peer",
    "RankDevice",
    "Result",
    "Role",
    "Scales",
    "Strides",
    "parse_rank_table",
]
