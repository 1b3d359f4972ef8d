"""Host memory of the kind that an endpoint moves fastest."""

from __future__ import annotations

import ctypes
import weakref

from . import _native
from ._endpoint import Endpoint


def allocate_host(endpoint: Endpoint, size: int) -> ctypes.Array[ctypes.c_char]:
    """Returns a buffer of zeros. Only its collection frees it, so no tensor that is made from it can outlive the memory."""
    allocated = _native.call("endpoint.allocate", endpoint=endpoint, size=size)
    memory = (ctypes.c_char * size).from_address(allocated["address"])
    weakref.finalize(memory, _free, allocated["handle"]).atexit = False
    return memory


def _free(handle: int) -> None:
    if _native.usable():
        _native.call("handle.close", handle=handle)
