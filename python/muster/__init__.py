"""Muster reserves GPUs, runs workers on them, and moves weights and KV cache between those.

Importing it loads neither torch nor the library. docs/python.md is the manual.
"""

from . import kvcache, weights
from ._actor import Actor, ActorInfo, Actors, Method, MethodOfAll, get_actor, get_actors, kill, locate
from ._client import Client, connect
from ._collectives import NCCLOptions, ProcessGroup, join_group
from ._current import (
    available_resources,
    cluster_resources,
    get_current_placement_group,
    get_placement_group,
    nodes,
    placement_group,
    placement_group_table,
    plan,
    remove_placement_group,
    reserve,
    submit,
)
from ._endpoint import Address, Endpoint, RDMAOptions
from ._errors import (
    ActorDiedError,
    ActorError,
    CancelledError,
    ClosedError,
    InvalidError,
    JobError,
    MusterError,
    NotFoundError,
    PeerLostError,
    TimeoutError,
    TransferError,
    UnreachableError,
)
from ._future import Future, get, wait
from ._group import PlacementGroup
from ._info import BundleInfo, Event, Failure, GPUInfo, GroupInfo, JobInfo, Line, NodeInfo, Preemption, RankInfo, WorkerInfo
from ._job import Job
from ._local import LocalCluster, local
from ._share import Share, Ticket
from ._spec import JobSpec, Role
from ._version import __version__
from ._worker import GPU, Listing, Peer, Worker, current_worker

__all__ = [
    "GPU",
    "Actor",
    "ActorDiedError",
    "ActorError",
    "ActorInfo",
    "Actors",
    "Address",
    "BundleInfo",
    "CancelledError",
    "Client",
    "ClosedError",
    "Endpoint",
    "Event",
    "Failure",
    "Future",
    "GPUInfo",
    "GroupInfo",
    "InvalidError",
    "Job",
    "JobError",
    "JobInfo",
    "JobSpec",
    "Line",
    "Listing",
    "LocalCluster",
    "Method",
    "MethodOfAll",
    "MusterError",
    "NCCLOptions",
    "NodeInfo",
    "NotFoundError",
    "Peer",
    "PeerLostError",
    "PlacementGroup",
    "Preemption",
    "ProcessGroup",
    "RDMAOptions",
    "RankInfo",
    "Role",
    "Share",
    "Ticket",
    "TimeoutError",
    "TransferError",
    "UnreachableError",
    "Worker",
    "WorkerInfo",
    "__version__",
    "available_resources",
    "cluster_resources",
    "connect",
    "current_worker",
    "get",
    "get_actor",
    "get_actors",
    "get_current_placement_group",
    "get_placement_group",
    "join_group",
    "kill",
    "kvcache",
    "local",
    "locate",
    "nodes",
    "placement_group",
    "placement_group_table",
    "plan",
    "remove_placement_group",
    "reserve",
    "submit",
    "wait",
    "weights",
]
