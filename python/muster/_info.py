"""What the cluster reports, at one moment. The fields are those of `muster ... --json`."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import re
import types
import typing
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class GPUInfo:
    """One of a node's devices."""

    index: int
    uuid: str
    model: str
    memory: int
    """In bytes."""
    compute_capability: str
    available: float
    """The share that is free, from 0 to 1."""
    simulated: bool
    fault: str
    """Why it is out of service, if it is."""


@dataclass(frozen=True, kw_only=True)
class NodeInfo:
    """A node that is live, or has recently died."""

    name: str
    state: str
    """ALIVE, DRAINING or DEAD."""
    cause: str
    """Why a dead node was declared so."""
    address: str
    version: str
    """That of its Muster."""
    resources: dict[str, float]
    available: dict[str, float]
    labels: dict[str, str]
    gpus: list[GPUInfo]
    node_rank: int | None


@dataclass(frozen=True, kw_only=True)
class BundleInfo:
    """Where a bundle is."""

    index: int
    node: str
    """Empty while the bundle has no place."""
    gpus: list[int]
    """The node's indices of its devices."""
    accelerator: str
    """The kind of those devices, if that is not GPU."""
    nics: list[str]
    """The RDMA NICs that are nearest to them."""
    leaving: str
    """Why it must give up this place, once its workers have exited."""
    simulated: bool
    resources: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class RankInfo:
    """Where one rank of a role is."""

    rank: int
    node: str
    node_rank: int | None
    """Its logical node. A CPU process has none."""
    bundle: int
    device: str
    """The kind of its accelerator, or CPU."""
    gpus: list[int]


@dataclass(frozen=True, kw_only=True)
class Preemption:
    """The last time that a group or job gave way to one of a higher priority."""

    by: str
    time: datetime.datetime
    count: int


@dataclass(frozen=True, kw_only=True)
class GroupInfo:
    """A placement group, or the plan of one."""

    id: str
    name: str
    state: str
    """PENDING, CREATED, RESCHEDULING or REMOVED. For a plan, CREATED means that it would be placed."""
    strategy: str
    namespace: str
    priority: int
    preemptible: bool
    growing: bool
    """Bundles that were added are not yet its own."""
    reason: str
    """Why it waits, or was removed. The wording may change."""
    infeasible: bool
    """It would not fit the present nodes even if they were idle."""
    preempted: Preemption | None
    detached: bool
    job: str
    """The id of the job whose roles it holds, or that created it."""
    created: datetime.datetime | None
    bundles: list[BundleInfo]
    """Those that were removed are left out, so go by their index."""
    roles: dict[str, list[RankInfo]]


@dataclass(frozen=True, kw_only=True)
class Failure:
    """The end of a worker that failed."""

    role: str
    instance: int
    rank: int
    node: str
    exit_code: int
    """128+n for signal n, and 1 for a worker that never ran."""
    cause: str
    tail: str
    """The last lines of its standard error."""


@dataclass(frozen=True, kw_only=True)
class WorkerInfo:
    """One worker of a job, in its latest attempt."""

    role: str
    instance: int
    rank: int
    state: str
    """WAITING, STARTING, READY, STOPPING, EXITED, LOST or SKIPPED."""
    reason: str
    """What it waits for, or how it exited."""
    bundle: int
    node: str
    gpus: list[int]
    accelerator: str
    nics: list[str]
    simulated: bool
    generation: int
    restarts: int
    address: str
    """The host at which a ready worker listens, on its ports."""
    ports: dict[str, int]
    exit_code: int | None
    last_failure: Failure | None
    last_eviction: str


@dataclass(frozen=True, kw_only=True)
class JobInfo:
    """A job."""

    id: str
    name: str
    state: str
    """PENDING, RUNNING, STOPPING, SUCCEEDED, FAILED or STOPPED. It has one of the last three only once its workers are gone."""
    namespace: str
    priority: int
    preemptible: bool
    degraded: bool
    """It runs without some of its instances."""
    growing: bool
    reason: str
    """Why it waits, failed or was stopped. The wording may change."""
    infeasible: bool
    preempted: Preemption | None
    failure: Failure | None
    submitted: datetime.datetime
    ended: datetime.datetime | None
    workers: list[WorkerInfo]

    @property
    def endpoints(self) -> list[WorkerInfo]:
        """The workers that are ready, each with its address and ports."""
        return [worker for worker in self.workers if worker.state == "READY"]


@dataclass(frozen=True, kw_only=True)
class Line:
    """One line of a worker's output. str() gives the text behind the label."""

    role: str
    instance: int
    rank: int
    node: str
    generation: int
    stderr: bool
    text: str
    """It has no newline."""
    partial: bool
    """It is a very long one, and goes on in this stream's next Line."""
    label: str

    def __str__(self) -> str:
        return f"[{self.label}] {self.text}"


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened in the cluster."""

    index: int
    """Orders events. Those that had one cause share it."""
    time: datetime.datetime
    kind: str
    """Such as "placed" or "died". A "gap" stands for events that are forgotten."""
    severity: str
    """INFO, WARNING or ERROR."""
    subject: str
    """It is "job", "group", "node", "head" or "cluster", and name says which one."""
    name: str
    id: str
    namespace: str
    node: str
    message: str
    """One sentence. Its wording may change."""


_fields = functools.cache(typing.get_type_hints)


def build(kind: type[T], value: Any) -> T:
    """Makes a value of a kind from Go's JSON, which leaves out what is empty."""
    return typing.cast(T, _build(kind, value))


def _build(kind: Any, value: Any) -> Any:
    origin, parameters = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType or origin is typing.Union:
        return None if value is None else _build(parameters[0], value)
    if origin is list:
        return [_build(parameters[0], item) for item in value or ()]
    if origin is dict:
        return {key: _build(parameters[1], item) for key, item in (value or {}).items()}
    if kind is datetime.datetime:  # Python 3.10 reads neither Z nor nanoseconds.
        return kind.fromisoformat(re.sub(r"\.\d+", lambda digits: digits[0].ljust(7, "0")[:7], value).replace("Z", "+00:00"))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _build(field, value.get(name)) for name, field in _fields(kind).items()})
    return kind() if value is None else kind(value)
