"""LLM-DataDist's rank tables."""

from __future__ import annotations

from dataclasses import dataclass

from .. import _native
from .._errors import InvalidError


@dataclass(frozen=True, kw_only=True)
class RankDevice:
    """One device of a rank table."""

    server: str
    device: int
    ip: str

    def host_port(self, port: int) -> str:
        """Returns an address for an endpoint to listen on."""
        return f"[{self.ip}]:{port}" if ":" in self.ip else f"{self.ip}:{port}"


def parse_rank_table(text: str | bytes) -> list[RankDevice]:
    """Returns the devices of a rank table in JSON, in order."""
    if not isinstance(text, (str, bytes)):
        raise InvalidError(f"text must be the table's JSON, as a str or bytes, not a {type(text).__name__}")
    devices = _native.call("kvcache.rank_table", text.encode(errors="replace") if isinstance(text, str) else text)
    return [RankDevice(server=each["Server"], device=each["Device"], ip=each["IP"]) for each in devices]
