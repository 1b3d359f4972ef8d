"""Requests and jobs as the library reads them: a file, or a dict with a file's fields."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ._errors import InvalidError

Path = str | os.PathLike[str]
Document = Path | Mapping[str, Any]


def document(name: str, value: object) -> dict[str, Any]:
    """Returns control.document. name is the argument's."""
    if isinstance(value, (str, os.PathLike)):
        return {"file": value}
    if isinstance(value, Mapping):
        return {"dict": value}
    raise InvalidError(f"{name} must be a dict, or the path of a file; got a {type(value).__name__}")


def given(**fields: Any) -> dict[str, Any]:
    """Leaves out the fields that are None, so that Go's defaults hold."""
    return {name: value for name, value in fields.items() if value is not None}
