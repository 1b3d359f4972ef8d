"""Placement groups."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _logs, _native
from ._document import given
from ._errors import TimeoutError
from ._future import Future, start
from ._info import BundleInfo, GroupInfo, Line, RankInfo, build
from ._resource import Handle, stream
from ._spawn import Spawning

if TYPE_CHECKING:
    from ._client import Client

Bundle = Mapping[str, float | str]

_known: weakref.WeakValueDictionary[str, PlacementGroup] = weakref.WeakValueDictionary()


class PlacementGroup(Spawning):
    """A list of bundles that is placed whole or not at all. It can be pickled, and so passed to an actor.

    It lasts until it is released, which the end of a `with` block does, or else as long as the
    client that made it, unless it is detached. The properties ask the head; info does so with a time-out.
    """

    id: str
    """No other group ever has it."""

    def __init__(self, id: str, client: Client | None = None, handle: int | None = None) -> None:
        self.id = id
        self._bound = (client, Handle(handle)) if client and handle else None
        if self._bound:
            _known[id] = self

    def _bind(self, timeout: float | None = None) -> tuple[Client, Handle]:
        """A group that was unpickled is looked up when it is first used."""
        if self._bound is None:
            from ._client import current_client

            known = _known.get(self.id)
            if known is None or known._client._closed:
                known = current_client(timeout).group(self.id, timeout=timeout)
            self._bound = known._bind()
        return self._bound

    @property
    def _client(self) -> Client:
        return self._bind()[0]

    def _as_argument(self) -> int:
        client, handle = self._bind()
        client._as_argument()
        return handle.number

    def _call(self, operation: str, timeout: float | None, **arguments: Any) -> Any:
        self._bind(timeout)
        return _native.call(operation, group=self, timeout=timeout, **arguments)

    def wait(self, timeout_seconds: float | None = 30, *, timeout: float | None = None) -> bool:
        """Reports whether the group holds all of its bundles within so many seconds. If not, it stays queued.

        The first argument and its default are Ray's; timeout is another name for it.
        """
        with contextlib.suppress(TimeoutError):
            self._call("group.wait", timeout_seconds if timeout is None else timeout)
            return True
        with contextlib.suppress(TimeoutError):
            info = self.info(timeout=_LAST_LOOK)  # A short time-out can pass before the head has answered.
            return info.state == "CREATED" and not info.growing
        return False

    def ready(self, *, timeout: float | None = None) -> Future[PlacementGroup]:
        """Returns a future that has this group once it holds all of its bundles. After timeout, it fails with the reason."""
        self._bind(timeout)
        return start(f"the wait for group {self.id}", "group.wait", lambda _: self, group=self, timeout=timeout)

    def info(self, *, timeout: float | None = None) -> GroupInfo:
        """Returns the group's present state."""
        return build(GroupInfo, self._call("group.info", timeout))

    def watch(self, *, timeout: float | None = None) -> Iterator[GroupInfo]:
        """Yields the state now and after changes, until the group is removed. timeout bounds the wait for each."""
        self._bind(timeout)
        return (build(GroupInfo, info) for info in stream("group.watch", group=self, timeout=timeout))

    @property
    def reason(self) -> str:
        """Why the group waits, or was removed."""
        return self.info().reason

    @property
    def bundles(self) -> list[BundleInfo]:
        """Each bundle's node and devices."""
        return self.info().bundles

    @property
    def roles(self) -> dict[str, list[RankInfo]]:
        """The ranks of each role that its device groups name."""
        return self.info().roles

    @property
    def bundle_specs(self) -> list[dict[str, float]]:
        """Each bundle's resources."""
        return [bundle.resources for bundle in self.bundles]

    @property
    def bundle_count(self) -> int:
        return len(self.bundles)

    def grow(
        self,
        bundles: Sequence[Bundle],
        *,
        bundle_label_selector: Sequence[Mapping[str, str]] | None = None,
        topology: Sequence[Mapping[str, str | int]] | None = None,
        timeout: float | None = None,
    ) -> list[int]:
        """Asks for more bundles, placed together or not at all, and returns their indices. wait and ready wait for them."""
        more = given(bundles=bundles, bundle_label_selector=bundle_label_selector, topology=topology)
        return build(list[int], self._call("group.grow", timeout, more={"dict": more}))

    def shrink(self, bundles: Iterable[int], *, timeout: float | None = None) -> None:
        """Removes bundles, by index, and waits until the actors in them have stopped. The others keep their indices."""
        self._call("group.shrink", timeout, bundles=list(bundles) if isinstance(bundles, Iterator) else bundles)

    def logs(self, *, follow: bool = False, timeout: float | None = None) -> Iterator[Line]:
        """Yields what the group's actors have printed; with follow, until it is removed. timeout bounds the wait for each line."""
        self._bind(timeout)
        return _logs.lines(self, follow, timeout)

    def release(self, *, timeout: float | None = None) -> None:
        """Removes the group, and has its workers stopped, without waiting for that. It may be called again."""
        with _native.cleaning_up():
            self._call("group.release", timeout)

    def __enter__(self) -> PlacementGroup:
        return self

    def __exit__(self, *exception: object) -> None:
        if _native.usable() and not self._client._closed:
            self.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return PlacementGroup, (self.id,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlacementGroup) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<muster.PlacementGroup {self.id}>"


_LAST_LOOK = 2.0
