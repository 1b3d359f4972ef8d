"""A job, written in Python. docs/jobs.md describes the fields, which are those of a job file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _interpreter
from ._document import Document, Path, document, given
from ._errors import InvalidError


@dataclass(frozen=True, kw_only=True)
class Role:
    """Workers that run the same program: a script, module, command or binary. None leaves a field at its default."""

    script: Path | None = None
    """A Python file, as the workers find it. It runs only under the driver's versions of Python and Muster."""
    module: str | None = None
    """In place of script, as for `python -m`."""
    python: _interpreter.Interpreter | None = None
    """What runs the script or module: by default the driver's interpreter where a node has that path, and else python3."""
    command: Sequence[Path] | None = None
    """A program on the nodes, and its arguments."""
    binary: Path | None = None
    """A local executable to ship."""
    args: Sequence[Path] | None = None
    """The arguments of the script, module or binary."""
    workers: int | None = None
    resources: Mapping[str, float | str] | None = None
    """What each worker needs."""
    label_selector: Mapping[str, str] | None = None
    topology: Sequence[Mapping[str, str | int]] | None = None
    env: Mapping[str, str] | None = None
    colocate_with: str | None = None
    instance_size: int | None = None
    ports: Sequence[str] | None = None
    ready_path: str | None = None
    after: Sequence[str] | None = None
    service: bool | None = None
    min_instances: int | None = None
    max_restarts: int | None = None
    visible_devices: Literal["instance", "own", "unchanged"] | None = None
    store: Literal["node", "rank0", "none"] | None = None
    store_allow: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """Roles that are placed as one group. None leaves a field at its default."""

    roles: Mapping[str, Role]
    name: str | None = None
    namespace: str | None = None
    priority: int | None = None
    preemptible: bool | None = None
    working_dir: Path | None = None
    """A folder to ship, which the workers start in."""
    excludes: Sequence[str] | None = None
    strategy: str | None = None
    topology: Sequence[Mapping[str, str | int]] | None = None
    device_groups: Mapping[str, Any] | str | None = None


def job_document(name: str, spec: JobSpec | Document) -> dict[str, Any]:
    """Returns the job with only the fields that a file has. A request is left as it is. name is the argument's."""
    if isinstance(spec, JobSpec):
        if not isinstance(spec.roles, Mapping):
            raise InvalidError(f'roles must be a dict, as in {{"trainer": Role(...)}}; got a {type(spec.roles).__name__}')
        spec = given(**vars(spec))
    if isinstance(spec, Mapping) and isinstance(roles := spec.get("roles"), Mapping):
        spec = {**spec, "roles": {key: _role(key, role) for key, role in roles.items()}}
    return document(name, spec)


def _role(name: str, role: object) -> object:
    if isinstance(role, Role):
        role = given(**vars(role))
    if not isinstance(role, Mapping):
        return role  # Go says what is wrong with it.
    fields = dict(role)
    programs = [program for program in ("script", "module", "command", "binary") if fields.get(program) is not None]
    script, module, python = fields.pop("script", None), fields.pop("module", None), fields.pop("python", None)
    if len(programs) != 1:
        raise InvalidError(f'role "{name}" needs one of script, module, command and binary; it has {" and ".join(programs) or "none"}')
    if script is None and module is None:
        if python is not None:
            raise InvalidError(f'role "{name}": python goes with script or module, and not with {programs[0]}')
        return fields
    target, args = script if module is None else module, fields.pop("args", None) or []
    if not isinstance(target, (str, os.PathLike)) or not target:
        raise InvalidError(f'role "{name}": {programs[0]} must be a str that is not empty; got {target!r}')
    if isinstance(args, str) or not isinstance(args, Sequence):
        raise InvalidError(f'role "{name}": args must be a list; got {args!r}')
    program = ["--" if module is None else "-m", target, *args]
    return {**fields, "command": [*_interpreter.command(python), "-c", _interpreter.guard() + _START_AGAIN, *program]}


# After the check, the program gets an interpreter to itself, with the flags that this one was given.
_START_AGAIN = """\
import os
os.execv(sys.executable, [sys.executable, *sys.orig_argv[1 : -len(sys.argv) - 1], *sys.argv[1:]])
"""
