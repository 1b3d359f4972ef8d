"""Moves versions of a model's weights from the ranks that publish them to any number of receivers, in whatever shards each has.

Weights are a torch module, or a dict of tensors by name, such as a state_dict. docs/python/tensors.md is the manual.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _future, _native, _tensor
from ._collectives import ProcessGroup, aborting
from ._endpoint import Address, Endpoint, checked_endpoint, required
from ._errors import InvalidError, MusterError
from ._future import Future
from ._model import Model, Weights
from ._resource import Resource
from ._shards import Shard, Sharded, split

__all__ = [
    "Checkpoint",
    "Offer",
    "Publication",
    "Receiver",
    "Result",
    "Shard",
    "Sharded",
    "digest",
    "inspect",
    "publish",
    "publish_checkpoint",
    "split",
    "write_checkpoint",
]


@dataclass(frozen=True, kw_only=True)
class Offer:
    """Tells receivers where to get a version. It is small plain data, and serves any number of them until it is retired."""

    version: int
    source: Address
    id: str
    tensors: int
    bytes: int

    def _as_argument(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True, kw_only=True)
class Result:
    """Describes how a version was staged."""

    backend: str
    bytes: int
    """What came from other processes."""
    seconds: float
    unchanged: int
    """The bytes that the receiver had already, and that were not sent."""
    sources: dict[str, int]
    """The bytes that each publishing rank or relay sent, by its name."""
    notes: tuple[str, ...]
    """Which relays failed, why a group was not used, and what the links had to stage."""
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


def _result(staged: dict[str, Any]) -> Result:
    return Result(
        backend=staged["backend"],
        bytes=staged["bytes"],
        seconds=staged["seconds"],
        unchanged=staged["unchanged"],
        sources=staged["sources"] or {},
        notes=tuple(staged["notes"] or ()),
        _text=staged["text"],
    )


class Publication(Resource):
    """Serves one rank's shards of a version, and keeps them alive. Closing it fails the receivers under way; retire waits for them."""

    def __init__(self, published: dict[str, Any], parent: Resource, keep: object = None) -> None:
        super().__init__(published["handle"], "the publication", parent, keep)
        self.offer: Offer = Offer(**published["offer"] | {"source": Address(**published["offer"]["source"])})
        """The same on every rank."""

    def retire(self, *, timeout: float | None = None) -> None:
        """Refuses new receivers, waits for those under way, and closes. After a time-out they are cut off, and named.

        Either way, the published tensors may change afterwards.
        """
        _native.seconds(timeout)
        try:
            if not self._closed:
                _native.call("weights.retire", publication=self, timeout=timeout)
        finally:
            self.close()

    def send(self, group: ProcessGroup, *, timeout: float | None = None) -> None:
        """Moves this rank's shards through a group, such as one on nccl, to the ranks that stage with over=group."""
        with aborting(group):
            _native.call("weights.send", publication=self, group=group, timeout=timeout)


def publish(
    endpoint: Endpoint, version: int, weights: Weights, *, among: ProcessGroup | None = None, timeout: float | None = None
) -> Publication:
    """Offers weights as a version, without a copy. They must not change until it is retired or closed, or receivers fail.

    With among, every rank of the group gives its own shards, which may be none, and all get the same offer.
    """
    with aborting(among):
        required(version=version)
        endpoint, model = checked_endpoint(endpoint), Model(weights)
        arguments = {"endpoint": endpoint, "version": version, "tensors": model, "among": among, "streams": _tensor.streams(model.views)}
        with endpoint._lending(model):
            return Publication(_native.run(_native.encode("weights.publish", arguments), b"", timeout), endpoint, model)


def publish_checkpoint(
    endpoint: Endpoint,
    version: int,
    path: str | os.PathLike[str],
    *,
    gpu: int | None = None,
    among: ProcessGroup | None = None,
    timeout: float | None = None,
) -> Publication:
    """Reads a safetensors file, an index of them or a Hugging Face folder into memory of its own, on the host or a GPU, and offers that."""
    with aborting(among):
        required(version=version, path=path)
        endpoint = checked_endpoint(endpoint)
        published = _native.call(
            "weights.publish_checkpoint", endpoint=endpoint, version=version, path=path, gpu=gpu, among=among, timeout=timeout
        )
        return Publication(published, endpoint)


class Receiver(Resource):
    """Lands versions in live tensors, which keep their addresses. It holds one whole version, or knows that it holds none."""

    def __init__(self, endpoint: Endpoint, weights: Weights | None = None) -> None:
        """Without weights, it refuses every version until attach."""
        self._models: list[Model] = []  # Those that Go may be using. The last is attached.
        self._attaching = threading.RLock()
        super().__init__(_native.call("weights.receiver", endpoint=checked_endpoint(endpoint)), "the receiver", endpoint)
        if weights is not None:
            try:
                self.attach(weights)
            except BaseException:
                self.close()
                raise

    def attach(self, weights: Weights) -> None:
        """Has versions land in these, in place of any before. No version is held until the next commit."""
        self._as_argument()
        model = Model(weights, write=True)
        with self._attaching:
            self._models.append(model)
            try:
                _native.call("weights.attach", receiver=self, tensors=model, keep=model)
            except MusterError:
                self._models[:] = [other for other in self._models if other is not model]
                raise
            except BaseException:  # It is not known which are attached.
                self.detach()
                raise
            del self._models[:-1]

    def detach(self) -> None:
        """Gives up the tensors and their version, and frees the staged copy. Call it before an engine frees or moves its weights."""
        with self._attaching:
            _native.call("weights.detach", receiver=self)
            self._models.clear()

    def _let_go(self) -> None:
        super()._let_go()
        self._models.clear()

    @property
    def version(self) -> int | None:
        """The version in use, or None."""
        held: int | None = _native.call("weights.version", receiver=self)
        return held

    def stage(
        self,
        offer: Offer,
        *,
        in_place: bool = False,
        rewind: bool = False,
        over: ProcessGroup | None = None,
        bucket_size: int = 0,
        timeout: float | None = None,
    ) -> Result:
        """Fetches a version and verifies it, beside the one in use, which stays whole whatever happens.

        in_place writes into the tensors themselves, so no version is held until the commit. rewind takes an older version.
        over takes the bytes through a group, whose other ranks call this or Publication.send.
        """
        with aborting(over):
            return _result(_native.run(self._update("stage", offer, in_place, rewind, over, None, bucket_size), b"", timeout))

    def start_stage(
        self,
        offer: Offer,
        *,
        in_place: bool = False,
        rewind: bool = False,
        over: ProcessGroup | None = None,
        bucket_size: int = 0,
        timeout: float | None = None,
    ) -> Future[Result]:
        """Is stage in the background, while the model goes on serving."""
        with aborting(over):
            text = self._update("stage", offer, in_place, rewind, over, None, bucket_size)
            return _future.Started(f"staging weights version {offer.version}", text, b"", timeout, _result, None)

    def commit(self, *, among: ProcessGroup | None = None, missing_ok: bool = False, timeout: float | None = None) -> int | None:
        """Puts the staged version in use, and returns its number. Call it between steps, while nothing reads the tensors.

        With among, it commits only what every rank has. If there is no such version, nothing changes: it raises
        InvalidError with the code "not_staged", or with missing_ok returns None.
        """
        with aborting(among):
            try:
                return int(_native.call("weights.commit", receiver=self, among=among, streams=self._streams(), timeout=timeout))
            except InvalidError as error:
                if missing_ok and error.code == "not_staged":
                    return None
                raise

    def load(
        self,
        offer: Offer,
        *,
        in_place: bool = False,
        rewind: bool = False,
        over: ProcessGroup | None = None,
        among: ProcessGroup | None = None,
        bucket_size: int = 0,
        timeout: float | None = None,
    ) -> Result:
        """Stages a version and commits it."""
        with aborting(over, among):
            return _result(_native.run(self._update("load", offer, in_place, rewind, over, among, bucket_size), b"", timeout))

    def publish(self, *, among: ProcessGroup | None = None, timeout: float | None = None) -> Publication:
        """Offers the version in use to new replicas, until the next commit. With among, the ranks of this instance make one offer."""
        with aborting(among):
            self._streams()
            return Publication(_native.call("weights.republish", receiver=self, among=among, timeout=timeout), self)

    def _streams(self) -> list[tuple[int, int]]:
        """Returns the work that still uses the tensors, if they are where they were."""
        self._as_argument()
        for model in self._models[-1:]:
            model.check_in_place()
            return _tensor.streams(model.views)
        return []

    def _update(
        self, step: str, offer: Offer, in_place: bool, rewind: bool, over: ProcessGroup | None, among: ProcessGroup | None, bucket_size: int
    ) -> bytes:
        if not isinstance(offer, Offer):
            raise InvalidError(f"offer must be an Offer, such as publication.offer, not a {type(offer).__name__}")
        options = {"in_place": in_place, "rewind": rewind, "over": over, "among": among, "bucket_size": bucket_size}
        return _native.encode("weights." + step, {"receiver": self, "offer": offer, "streams": self._streams(), **options})


def digest(weights: Weights, *, timeout: float | None = None) -> str:
    """Returns the SHA-256, in hex, of this process's tensors joined in order of name."""
    model = Model(weights)
    return str(_native.call("weights.digest", tensors=model, streams=_tensor.streams(model.views), keep=model, timeout=timeout))


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """Describes a safetensors checkpoint on disk."""

    files: tuple[str, ...]
    tensors: dict[str, tuple[str, tuple[int, ...]]]
    """Each one's dtype, as safetensors spells it, and its shape."""
    bytes: int
    metadata: dict[str, str]


def inspect(path: str | os.PathLike[str], *, timeout: float | None = None) -> Checkpoint:
    """Checks a checkpoint by its headers and file sizes, without loading it."""
    found = _native.call("weights.inspect", path=path, timeout=timeout)
    tensors = {each["Name"]: (each["DType"], tuple(each["Shape"] or ())) for each in found["Tensors"]}
    return Checkpoint(files=tuple(found["Files"]), tensors=tensors, bytes=found["Bytes"], metadata=found["Metadata"])


def write_checkpoint(
    path: str | os.PathLike[str], weights: Weights, *, metadata: Mapping[str, str] | None = None, timeout: float | None = None
) -> None:
    """Writes this process's tensors as one safetensors file, which appears whole or not at all. Of a DTensor, that is the local part."""
    required(path=path)
    model = Model(weights)
    streams = _tensor.streams(model.views)
    _native.call("weights.write_checkpoint", path=path, tensors=model, metadata=metadata, streams=streams, keep=model, timeout=timeout)
