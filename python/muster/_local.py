"""A cluster on this machine."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._client import Client
from ._document import given
from ._errors import InvalidError

_MOST_NODES = 256


class LocalCluster(Client):
    """A client that owns its cluster. The head, the nodes and their folder end with it, even if this process is killed."""

    address: str
    token_file: str
    """With address, it lets connect or the muster command reach the cluster from another process."""

    _shares_files = True

    def __init__(self, handle: int, namespace: str, address: str, token_file: str, pids: dict[str, int]) -> None:
        super().__init__(handle, namespace)
        self.address, self.token_file, self._pids = address, token_file, pids

    def _kill_node(self, name: str) -> None:
        os.kill(self._pids.pop(name), signal.SIGKILL)

    def __repr__(self) -> str:
        return f"<muster.LocalCluster at {self.address}>"


def local(
    *,
    nodes: int | Sequence[Mapping[str, Any]] = 1,
    cpus: float | None = None,
    memory: int | str | None = None,
    simulated_gpus: int | None = None,
    simulated_machine: str | None = None,
    resources: Mapping[str, float] | None = None,
    labels: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    namespace: str | None = None,
    notices: bool = True,
    timeout: float | None = None,
) -> LocalCluster:
    """Starts a head and nodes on loopback, with free ports and a token of their own, and returns once all have joined.

    The settings from cpus to env are each node's. nodes is their number, or has a dict for each with the settings
    in which it differs, and perhaps a name in place of node-0, node-1 and so on. The machine's real GPUs go to the
    first node that simulates none, unless env shares them out with CUDA_VISIBLE_DEVICES.
    """
    common = {
        "name": None,
        "cpus": cpus,
        "memory": memory,
        "simulated_gpus": simulated_gpus,
        "simulated_machine": simulated_machine,
        "resources": resources,
        "labels": labels,
        "env": env,
    }
    settings = [_settings(common, node) for node in _listed(nodes)]
    _native.share_environment()
    options = {"namespace": namespace, "notices": notices}
    return LocalCluster(**_native.call("client.local", binaries=_native.FOLDER, nodes=settings, options=options, timeout=timeout))


def _listed(nodes: object) -> Sequence[Mapping[str, Any]]:
    if isinstance(nodes, int) and 0 < nodes <= _MOST_NODES:
        return [{}] * nodes
    if isinstance(nodes, (list, tuple)) and 0 < len(nodes) <= _MOST_NODES and all(isinstance(node, Mapping) for node in nodes):
        return nodes
    raise InvalidError(f"nodes must be a number from 1 to {_MOST_NODES}, or a list with a dict for each node; got {nodes!r}")


def _settings(common: dict[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    for key in own.keys() - common.keys():
        raise InvalidError(f"nodes: a node has no setting {key!r}; it has {', '.join(common)}")
    settings = given(**{**common, **own})
    if "memory" in settings:
        settings["memory"] = str(settings["memory"])
    return settings
