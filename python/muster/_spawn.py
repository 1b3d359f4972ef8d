"""Starting a class as actors."""

from __future__ import annotations

import inspect
import json
import linecache
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, cast

from . import _interpreter, _messages, _native
from ._actor import Actors, Spawn
from ._echo import echo_group
from ._errors import InvalidError
from ._interpreter import Interpreter

if TYPE_CHECKING:
    from ._client import Client
    from ._group import PlacementGroup

_MAILBOX = 1024
_LARGEST_MAILBOX = 1 << 20
_ASYNC_CONCURRENCY = 1000
_FOR_EVER = 2**31 - 1


class Spawning:
    """The part of a PlacementGroup that starts actors."""

    id: str

    @property
    def _client(self) -> Client:
        raise NotImplementedError

    def spawn(
        self,
        cls: type,
        /,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        role: str | None = None,
        bundles: Sequence[int] | None = None,
        count: int | None = None,
        name: str | None = None,
        max_restarts: int = 0,
        max_concurrency: int | None = None,
        max_pending_calls: int = _MAILBOX,
        env: Mapping[str, str] | None = None,
        python: Interpreter | None = None,
        working_dir: str | os.PathLike[str] | Literal[False] | None = None,
        excludes: Sequence[str] = (),
        visible_devices: Literal["own", "unchanged"] = "own",
        store: Literal["node", "rank0", "none"] | None = None,
        store_allow: Sequence[str] = (),
        log_to_driver: bool = True,
        timeout: float | None = None,
    ) -> Actors:
        """Runs cls(*args, **kwargs) in a process in each bundle, and returns when all are ready for calls.

        It waits for the group to be placed. If one actor cannot start, it stops them all. docs/python.md has the options.
        """
        if not isinstance(cls, type):
            raise InvalidError(f"spawn needs a class, not a {type(cls).__name__}")
        if not isinstance(args, (tuple, list)):
            raise InvalidError(f"args must be a tuple or list of the constructor's arguments, not a {type(args).__name__}")
        if kwargs is not None and not isinstance(kwargs, Mapping):
            raise InvalidError(f"kwargs must be a dict, not a {type(kwargs).__name__}")
        if sum(place is not None for place in (role, bundles, count)) > 1:
            raise InvalidError("give only one of role, bundles and count")
        if isinstance(excludes, str) or not isinstance(excludes, Iterable):
            raise InvalidError(f"excludes must be a list of patterns, not a {type(excludes).__name__}")
        if not isinstance(max_pending_calls, int) or not 0 < max_pending_calls <= _LARGEST_MAILBOX:
            raise InvalidError(f"max_pending_calls must be from 1 to {_LARGEST_MAILBOX}; got {max_pending_calls!r}")
        methods = _methods(cls)
        is_async = any(map(_is_async, methods.values()))
        if max_concurrency is None:
            max_concurrency = min(_ASYNC_CONCURRENCY, max_pending_calls) if is_async else 1
        folder = self._folder_to_ship(working_dir)
        settings = {"async": is_async, "concurrency": max_concurrency, "mailbox": max_pending_calls, "path": _import_path(folder)}
        settings["sources"] = _sources(cls)

        with tempfile.NamedTemporaryFile(prefix="muster-actor") as program:
            _write_program(program, settings, _messages.dumps((cls, args, kwargs or {}), f"{cls.__name__} or one of its arguments"))
            if log_to_driver:
                echo_group(cast("PlacementGroup", self), timeout)
            info = _native.call(
                "spawn.start",
                timeout=timeout,
                group=self,
                kind=role or _kind_of(cls),
                program=program.name,
                launcher=_interpreter.command(python),
                role=role,
                bundles=bundles,
                count=count,
                name=name,
                max_restarts=_FOR_EVER if max_restarts == -1 else max_restarts,
                max_concurrency=max_concurrency,
                mailbox=max_pending_calls,
                env=dict(env) if isinstance(env, Mapping) else env,
                working_dir=folder or "",
                excludes=[*_NEVER_SHIPPED, *_environments(folder), *excludes] if folder else [],
                visible_devices=visible_devices,
                store=store or "",
                store_allow=store_allow,
            )
        spawn = Spawn.found(self._client, info, None if hasattr(cls, "__getattr__") else frozenset(methods))
        return Actors(spawn, range(spawn.size))

    def _folder_to_ship(self, working_dir: str | os.PathLike[str] | Literal[False] | None) -> Path | None:
        if working_dir is None:
            # A local cluster's actors start in this very folder. Those of a worker get the one that was shipped to it.
            return None if self._client._shares_files or os.environ.get("MUSTER_GROUP") else Path.cwd()
        if working_dir is False:
            return None
        if not isinstance(working_dir, (str, os.PathLike)) or not os.path.isdir(working_dir):
            raise InvalidError(f"working_dir must be a folder, or False to ship none; got {working_dir!r}")
        return Path(working_dir).resolve()


_NEVER_SHIPPED = ("__pycache__/", ".venv/", ".mypy_cache/", ".pytest_cache/", ".ruff_cache/")


def _environments(folder: Path) -> list[str]:
    """Returns patterns for the virtual and conda environments at the top of a folder, which work only where they were made."""
    marks = [*folder.glob("*/pyvenv.cfg"), *folder.glob("*/conda-meta")]
    return [f"/{mark.parent.name}/" for mark in marks]


def _methods(cls: type) -> dict[str, object]:
    members = {name: inspect.getattr_static(cls, name, None) for name in dir(cls) if not name.startswith("__") or name == "__call__"}
    unwrapped = {name: getattr(member, "__func__", member) for name, member in members.items()}  # Static and class methods.
    return {name: member for name, member in unwrapped.items() if callable(member) or inspect.ismethoddescriptor(member)}


def _is_async(method: Any) -> bool:
    """Looks through decorators, whose wrappers are often plain functions that return the coroutine."""
    return inspect.iscoroutinefunction(inspect.unwrap(method, stop=inspect.iscoroutinefunction))


def _sources(cls: type) -> dict[str, list[str]]:
    """Returns the text of the script or the notebook cells that define a class, which its tracebacks quote."""
    members = [member for base in cls.__mro__ if base.__module__ == "__main__" for member in vars(base).values()]
    files = {member.__code__.co_filename for member in members if inspect.isfunction(member)}
    return {file: linecache.getlines(file) for file in sorted(files) if file != "<string>"}


def _kind_of(cls: type) -> str:
    """Returns the class's name, as a role may be named."""
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in cls.__name__).strip("_") or "actor"


def _import_path(shipped: Path | None) -> list[str]:
    """Returns where the driver finds its own modules: relative if that is in the working folder, since a node has that elsewhere."""
    base = shipped or Path.cwd()
    installed = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]
    found = []
    for entry in sys.path:
        path = Path(entry).resolve()
        if not path.is_dir() or {"site-packages", "dist-packages"} & set(path.parts):
            continue
        if any(path.is_relative_to(prefix / sys.platlibdir) for prefix in installed):
            continue
        found.append(str(path.relative_to(base) if path.is_relative_to(base) else path))
    return list(dict.fromkeys([*found, "."]))


def _write_program(file: IO[bytes], settings: dict[str, Any], pickled: bytes) -> None:
    """Writes an archive that Python can run. The same contents give the same bytes, and are not shipped again."""
    main = _interpreter.guard() + "from muster._host import main\nmain(sys.argv[0])\n"
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), main)
        archive.writestr(zipfile.ZipInfo("settings.json"), json.dumps(settings, default=str))
        archive.writestr(zipfile.ZipInfo("actor.pickle"), pickled)
    file.flush()
