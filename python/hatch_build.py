"""Builds the library and the three binaries into the wheel."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BINARIES = ["head", "node", "muster"]


class GoBuild(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        package = Path(self.root).resolve()
        if self.target_name != "wheel" or not (package.parent / "go.mod").exists():
            sys.exit("Muster is built from the whole repository, and has no source archive: in a clone, run `pip wheel ./python`")
        self._scratch = tempfile.TemporaryDirectory(prefix="muster-build-")
        folder = package / "muster" / "_lib" if version == "editable" else Path(self._scratch.name)
        build(package.parent, folder)
        if version != "editable":
            build_data["force_include"].update({str(folder / name): f"muster/_lib/{name}" for name in ["libmuster.so", *BINARIES]})
        # It is called through ctypes, so one wheel serves every Python.
        build_data.update(pure_python=False, tag="py3-none-" + sysconfig.get_platform().replace("-", "_"))

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def build(module: Path, folder: Path) -> None:
    if sys.platform != "linux":
        sys.exit(f"Muster's Python package needs Linux, and this is {sys.platform}")
    if not shutil.which("go"):
        sys.exit("Building Muster needs Go 1.26 or later, and there is no `go` on PATH. Install it, or install a wheel built elsewhere.")
    # The flags and the tag are the Makefile's, so that the two share Go's cache.
    env = {"CGO_CFLAGS": "-O2 -g -Wno-deprecated-declarations", **os.environ, "CGO_ENABLED": "1", "GOOS": "", "GOARCH": "", "GOWORK": "off"}

    def go(*arguments: str) -> str:
        done = subprocess.run(["go", *arguments], cwd=module, env=env, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(f"Building Muster failed at `go {shlex.join(arguments)}`; its output is above.")
        return done.stdout

    compiler = shlex.split(go("env", "CC"))[0]
    if not shutil.which(compiler):
        sys.exit(f"Building Muster needs a C compiler, and there is no `{compiler}` on PATH. Install gcc, or name another in CC.")
    command = ["build", "-tags=grpcnotrace", "-buildvcs=false", "-ldflags=-s -w"]
    # With -trimpath, the cache also serves a build in another folder, such as pip's clone.
    go(*command, "-trimpath", "-buildmode=c-shared", "-o", str(folder / "libmuster.so"), "./python/libmuster")
    go(*command, "-o", f"{folder}/", *(f"./cmd/{name}" for name in BINARIES))
