"""Jobs that have been submitted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NoReturn

from . import _logs, _native
from ._errors import InvalidError
from ._future import Future, start
from ._info import JobInfo, Line, build
from ._resource import Handle, stream

if TYPE_CHECKING:
    from ._client import Client


class Job:
    """One reservation, and the commands that run in it. The end of a `with` block stops it, if it still runs."""

    id: str
    """Also that of its group."""
    name: str
    """Its id, unless it was given one."""

    def __init__(self, client: Client, handle: int, id: str, name: str) -> None:
        self._client, self._handle, self.id, self.name = client, Handle(handle), id, name

    def _as_argument(self) -> int:
        self._client._as_argument()
        return self._handle.number

    def info(self, *, timeout: float | None = None) -> JobInfo:
        """Returns the job's present state, and that of each worker."""
        return build(JobInfo, _native.call("job.info", job=self, timeout=timeout))

    def watch(self, *, timeout: float | None = None) -> Iterator[JobInfo]:
        """Yields the state now and after changes, until the job has ended. timeout bounds the wait for each."""
        return (build(JobInfo, info) for info in stream("job.watch", job=self, timeout=timeout))

    def wait(self, *, timeout: float | None = None) -> None:
        """Waits until the workers are gone, and raises JobError unless the job succeeded. After a time-out or Ctrl-C, it runs on."""
        _native.call("job.wait", job=self, timeout=timeout)

    def start_wait(self, *, timeout: float | None = None) -> Future[Job]:
        """Is wait in the background. The future has this job."""
        return start(f"job {self.name}", "job.wait", lambda _: self, job=self, timeout=timeout)

    def logs(self, *, follow: bool = False, timeout: float | None = None) -> Iterator[Line]:
        """Yields what the workers have printed; with follow, until the job has ended. timeout bounds the wait for each line."""
        return _logs.lines(self, follow, timeout)

    def scale(self, instances: Mapping[str, int], *, timeout: float | None = None) -> None:
        """Sets how many instances some roles have. It waits for removed ones to stop, but not for a place for added ones."""
        _native.call("job.scale", job=self, instances=instances, timeout=timeout)

    def stop(self, *, timeout: float | None = None) -> None:
        """Stops the workers, and waits until they are gone. Stopping a job that has ended does nothing."""
        with _native.cleaning_up():
            _native.call("job.stop", job=self, timeout=timeout)

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *exception: object) -> None:
        if _native.usable() and not self._client._closed:
            self.stop()

    def __reduce__(self) -> NoReturn:
        raise InvalidError("a Job belongs to one process; send its id, with which Client.job finds it")

    def __repr__(self) -> str:
        return f"<muster.Job {self.name}>"
