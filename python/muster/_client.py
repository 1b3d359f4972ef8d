"""The connection to a cluster."""

from __future__ import annotations

import datetime
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from . import _native
from ._document import Document, Path, document, given
from ._errors import InvalidError
from ._group import Bundle, PlacementGroup
from ._info import Event, GroupInfo, JobInfo, NodeInfo, build
from ._job import Job
from ._resource import Resource, stream
from ._spec import JobSpec, job_document

Lifetime = Literal["detached"] | None

_open: dict[Client, None] = {}
_connecting = threading.RLock()
os.register_at_fork(after_in_child=_open.clear)


class Client(Resource):
    """A connection to a cluster, from connect or local. Any thread may use it.

    Closing it releases its groups, unless they are detached, and stops its attached jobs.
    """

    namespace: str
    """Where it looks for names, and puts those that it is given."""

    _shares_files = False

    def __init__(self, handle: int, namespace: str) -> None:
        super().__init__(handle, "the client")
        self.namespace = namespace
        _open[self] = None

    def _let_go(self) -> None:
        _open.pop(self, None)
        super()._let_go()

    def _call(self, operation: str, timeout: float | None, **arguments: Any) -> Any:
        return _native.call(operation, client=self, timeout=timeout, **arguments)

    def nodes(self, *, timeout: float | None = None) -> list[NodeInfo]:
        """Returns the live nodes and the recently dead, by name."""
        return build(list[NodeInfo], self._call("client.nodes", timeout))

    def placement_group(
        self,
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
        """Is create, with Ray's arguments."""
        request = given(
            bundles=bundles,
            strategy=strategy,
            name=name or None,
            bundle_label_selector=bundle_label_selector or None,
            topology=topology,
            priority=priority,
            preemptible=preemptible,
        )
        return self.create(request, lifetime=lifetime, timeout=timeout)

    def create(self, request: Document, *, lifetime: Lifetime = None, timeout: float | None = None) -> PlacementGroup:
        """Queues a group, and does not wait for a place. request is a file or a dict, with bundles or device_groups."""
        return self._create(request, lifetime, False, timeout)

    def reserve(self, request: Document, *, lifetime: Lifetime = None, timeout: float | None = None) -> PlacementGroup:
        """Is create, and waits for the place. A time-out, which gives the reason, or Ctrl-C withdraws the request."""
        return self._create(request, lifetime, True, timeout)

    def _create(self, request: Document, lifetime: Lifetime, wait: bool, timeout: float | None) -> PlacementGroup:
        if lifetime not in (None, "detached"):
            raise InvalidError(f'lifetime must be None or "detached"; got {lifetime!r}')
        made = self._call("group.create", timeout, request=document("request", request), detached=bool(lifetime), wait=wait)
        return PlacementGroup(client=self, **made)

    def plan(self, request: JobSpec | Document, *, timeout: float | None = None) -> GroupInfo:
        """Says where a request or job would be placed now, or why it would wait. It reserves nothing."""
        return build(GroupInfo, self._call("group.plan", timeout, request=job_document("request", request)))

    def group(self, name: str, *, timeout: float | None = None) -> PlacementGroup:
        """Returns the group with a name or id. A live one comes before a removed one."""
        return PlacementGroup(client=self, **self._call("group.find", timeout, name=name))

    def groups(self, *, removed: bool = False, timeout: float | None = None) -> list[GroupInfo]:
        """Returns the namespace's live groups, oldest first; with removed, the recently removed too."""
        return build(list[GroupInfo], self._call("group.list", timeout, removed=removed))

    def submit(self, spec: JobSpec | Document, *, attached: bool = False, timeout: float | None = None) -> Job:
        """Ships and queues a job, and does not wait for a place. It outlives this client, unless it is attached."""
        return Job(self, **self._call("job.submit", timeout, spec=job_document("spec", spec), attached=attached))

    def job(self, name: str, *, timeout: float | None = None) -> Job:
        """Returns the job with a name or id. A live one comes before one that has ended."""
        return Job(self, **self._call("job.find", timeout, name=name))

    def jobs(self, *, timeout: float | None = None) -> list[JobInfo]:
        """Returns the namespace's live and recently ended jobs, oldest first."""
        return build(list[JobInfo], self._call("job.list", timeout))

    def events(
        self,
        *,
        job: str = "",
        group: str = "",
        node: str = "",
        since: datetime.datetime | None = None,
        after: int = 0,
        last: int = 0,
        follow: bool = False,
        timeout: float | None = None,
    ) -> Iterator[Event]:
        """Yields what has happened, oldest first: everything, or to one job, group or node. With follow it goes on for ever.

        since, the index after and the count last each leave out earlier events. timeout bounds the wait for each one.
        """
        if since is not None and not isinstance(since, datetime.datetime):
            raise InvalidError(f"since must be a datetime; got {since!r}")
        moment = since and since.astimezone(datetime.timezone.utc).isoformat()
        wanted = {"job": job, "group": group, "node": node, "since": moment, "after": after, "last": last}
        for event in stream("client.events", client=self, follow=follow, timeout=timeout, **wanted):
            yield build(Event, event)


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    token_file: Path | None = None,
    namespace: str | None = None,
    notices: bool = True,
    timeout: float | None = None,
) -> Client:
    """Connects to the heads at HOST:PORT[,HOST:PORT]: by default a worker's own, or MUSTER_ADDRESS, or 127.0.0.1:7400.

    The token's default is MUSTER_TOKEN, or the file that a lone head writes. With notices, whatever
    waits for more than a second says why on standard error.
    """
    _native.share_environment()
    options = {"namespace": namespace, "notices": notices}
    return Client(**_native.call("client.connect", address=address, token=token, token_file=token_file, options=options, timeout=timeout))


def current_client(timeout: float | None = None) -> Client:
    """Returns this process's latest client that is still open, or else connects."""
    _native.library()  # After a fork this raises, and the lock may be held for ever.
    with _connecting:
        for client in reversed(list(_open)):
            if not client._closed:
                return client
        return connect(timeout=timeout)
