"""The functions that use this process's latest open client, or else connect. Those with Ray's names give Ray's results."""

from __future__ import annotations

import collections
import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._client import Lifetime, current_client
from ._document import Document, Path
from ._errors import InvalidError, NotFoundError
from ._group import Bundle, PlacementGroup
from ._info import GroupInfo, build
from ._job import Job
from ._spec import JobSpec, job_document


def placement_group(
    bundles: Sequence[Bundle],
    strategy: str | None = "PACK",
    name: str = "",
    lifetime: Lifetime = None,
    *,
    bundle_label_selector: Sequence[Mapping[str, str]] | None = None,
    topology: Sequence[Mapping[str, str | int]] | None = None,
    priority: int = 0,
    preemptible: bool = False,
    timeout: float | None = None,
) -> PlacementGroup:
    """Queues a group, and does not wait for a place. It ends with its client, unless lifetime is "detached"."""
    return current_client(timeout).placement_group(
        bundles,
        strategy,
        name,
        lifetime,
        bundle_label_selector=bundle_label_selector,
        topology=topology,
        priority=priority,
        preemptible=preemptible,
        timeout=timeout,
    )


def reserve(request: Document, *, lifetime: Lifetime = None, timeout: float | None = None) -> PlacementGroup:
    """Reserves a request or device groups, from a file or a dict, and waits for the place. See Client.reserve."""
    return current_client(timeout).reserve(request, lifetime=lifetime, timeout=timeout)


def plan(
    request: JobSpec | Document, *, nodes: Path | Sequence[Mapping[str, Any]] | None = None, timeout: float | None = None
) -> GroupInfo:
    """Is Client.plan. With nodes, as `muster nodes --json` lists them, it needs no cluster."""
    if nodes is None:
        return current_client(timeout).plan(request, timeout=timeout)
    listed = {"file" if isinstance(nodes, (str, os.PathLike)) else "dict": nodes}
    return build(GroupInfo, _native.call("group.plan", request=job_document("request", request), nodes=listed, timeout=timeout))


def submit(spec: JobSpec | Document, *, attached: bool = False, timeout: float | None = None) -> Job:
    """Ships and queues a job. See Client.submit."""
    return current_client(timeout).submit(spec, attached=attached, timeout=timeout)


def remove_placement_group(placement_group: PlacementGroup, *, timeout: float | None = None) -> None:
    """Is PlacementGroup.release."""
    _checked(placement_group).release(timeout=timeout)


def get_placement_group(placement_group_name: str, *, timeout: float | None = None) -> PlacementGroup:
    """Returns the live group with a name. Without one, it raises an error that is both a NotFoundError and a ValueError."""
    try:
        group = current_client(timeout).group(placement_group_name, timeout=timeout)
    except NotFoundError as error:
        raise NoGroupError(str(error)) from None
    if group.info(timeout=timeout).state == "REMOVED":
        raise NoGroupError(f'the group "{placement_group_name}" has been removed')
    return group


class NoGroupError(NotFoundError, ValueError):
    """Programs written for Ray catch ValueError, to make the group if it is not there."""

    code = "not_found"


def get_current_placement_group() -> PlacementGroup | None:
    """Returns the group that this worker runs in, or None outside a worker."""
    id = os.environ.get("MUSTER_GROUP")
    return PlacementGroup(id) if id else None


def placement_group_table(placement_group: PlacementGroup | None = None, *, timeout: float | None = None) -> dict[str, Any]:
    """Returns one group's state with Ray's keys, and its reason; or else those of all the namespace's groups, by id."""
    if placement_group is not None:
        return _row(_checked(placement_group).info(timeout=timeout))
    return {info.id: _row(info) for info in current_client(timeout).groups(removed=True, timeout=timeout)}


def _row(info: GroupInfo) -> dict[str, Any]:
    return {
        "placement_group_id": info.id,
        "name": info.name,
        "bundles": {bundle.index: bundle.resources for bundle in info.bundles},
        "bundles_to_node_id": {bundle.index: bundle.node for bundle in info.bundles},
        "strategy": info.strategy,
        "state": info.state,
        "reason": info.reason,
    }


def _checked(group: object) -> PlacementGroup:
    if not isinstance(group, PlacementGroup):
        raise InvalidError(f"placement_group must be a PlacementGroup, not a {type(group).__name__}; get_placement_group finds one by name")
    return group


def nodes(*, timeout: float | None = None) -> list[dict[str, Any]]:
    """Returns the nodes with Ray's keys. A node's id is its name. Client.nodes says more."""
    return [
        {
            "NodeID": node.name,
            "NodeName": node.name,
            "Alive": node.state != "DEAD",
            "NodeManagerAddress": node.address.rpartition(":")[0].strip("[]"),
            "Resources": node.resources,
            "Labels": node.labels,
        }
        for node in current_client(timeout).nodes(timeout=timeout)
    ]


def cluster_resources(*, timeout: float | None = None) -> dict[str, float]:
    """Returns what the live nodes have in all."""
    return _total([node.resources for node in current_client(timeout).nodes(timeout=timeout) if node.state != "DEAD"])


def available_resources(*, timeout: float | None = None) -> dict[str, float]:
    """Returns what is free on the nodes that take new work. As in Ray, what is used up is left out."""
    return _total([node.available for node in current_client(timeout).nodes(timeout=timeout) if node.state == "ALIVE"])


def _total(of_each: list[dict[str, float]]) -> dict[str, float]:
    total: collections.defaultdict[str, float] = collections.defaultdict(float)
    for amounts in of_each:
        for name, amount in amounts.items():
            total[name] += amount
    return {name: round(amount, 4) for name, amount in total.items() if amount}
