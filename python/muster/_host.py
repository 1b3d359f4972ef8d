"""The main program of an actor's process."""

from __future__ import annotations

import atexit
import contextlib
import json
import linecache
import os
import pickle
import signal
import sys
import zipfile
from typing import Any, NoReturn

from . import _messages, _native
from ._children import send_script_by_value
from ._errors import ClosedError
from ._serving import serve_in_loop, serve_in_threads
from ._stopping import Stopped, on_stop, unwind


def main(program: str) -> NoReturn:
    os.environ.pop("MUSTER_ACTOR", None)  # This process may be a driver too.
    with zipfile.ZipFile(program) as archive:
        settings = json.loads(archive.read("settings.json"))
    own = [os.path.abspath(entry) for entry in settings["path"]]
    sys.path[:] = dict.fromkeys([*filter(os.path.isdir, own), *(entry for entry in sys.path if entry != program)])
    linecache.cache.update({file: (0, None, lines, file) for file, lines in settings["sources"].items()})
    send_script_by_value()
    actor = _Actor(program, settings)
    code = 1
    try:
        on_stop(unwind)
        if settings["async"]:
            serve_in_loop(actor.start, settings["concurrency"])
        else:
            serve_in_threads(actor.start, settings["concurrency"])
    except Stopped:
        code = 0
    except SystemExit as exit:
        code = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
        if not isinstance(exit.code, (int, type(None))):
            print(exit.code, file=sys.stderr)
    except ClosedError as error:  # The node has been told.
        if not actor.failed:
            print(error, file=sys.stderr)
    except BaseException as error:
        print(_messages.trace(error), file=sys.stderr)
    finally:
        _exit(actor.host, code)


class _Actor:
    def __init__(self, program: str, settings: dict[str, Any]) -> None:
        self._program, self._settings = program, settings
        self.host, self.failed = 0, False

    def start(self) -> tuple[object, int]:
        """Constructs the actor, and opens its host. After a failure, that tells the node and then ends."""
        failure, step = "", "unpickling its class and arguments"
        self.instance: object = None
        try:
            with zipfile.ZipFile(self._program) as archive:
                cls, args, kwargs = pickle.loads(archive.read("actor.pickle"))
            step = "its constructor"
            self.instance = cls(*args, **kwargs)
        except Exception as error:
            self.failed, failure = True, f"{step} raised {_messages.summary(error)}\n\n{_messages.trace(error)}"
        self.host = _native.call("host.open", dialect=_messages.DIALECT, mailbox=self._settings["mailbox"], failure=failure)
        return self.instance, self.host


def _exit(host: int, code: int) -> NoReturn:
    """Does not wait for the user's threads, which nothing would ever stop."""
    try:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if host and _native.usable():
            _native.call("handle.close", handle=host)
        atexit._run_exitfuncs()
        for file in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                file.flush()
    finally:
        os._exit(code)
