"""What the workers of a job or group have printed."""

from __future__ import annotations

from collections.abc import Iterator

from ._info import Line
from ._resource import stream


def lines(of: object, follow: bool, timeout: float | None) -> Iterator[Line]:
    for line in stream("logs.read", of=of, follow=follow, timeout=timeout):
        yield Line(**{name.lower(): value for name, value in line.items()})
