"""The other parties of a transfer: endpoints and ranks in this process, child processes, and a network that stalls."""

import contextlib
import os
import pickle
import socket
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import muster

KEY = "0123456789abcdef" * 2


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def at_once(function, *columns):
    """Is map, with a thread for each call."""
    with ThreadPoolExecutor(len(columns[0])) as threads:
        return list(threads.map(function, *columns))


def endpoint_named(name, **options):
    return muster.Endpoint(**{"key": KEY, "listen": "127.0.0.1:0", "name": name} | options)


def join(master, rank, size, **options):
    return muster.join_group(master, rank=rank, size=size, key=KEY, host_store=rank == 0, timeout=60, **options)


@pytest.fixture
def open_endpoint():
    with contextlib.ExitStack() as opened:
        yield lambda name="endpoint", **options: opened.enter_context(endpoint_named(name, **options))


@pytest.fixture
def form_group():
    """Returns every rank of a new group."""
    with contextlib.ExitStack() as opened:

        def form(size):
            master = free_address()
            return at_once(lambda rank: opened.enter_context(join(master, rank, size)), range(size))

        yield form


def tell(value):
    """Sends a value from a child to the test."""
    pickle.dump(value, sys.stdout.buffer)
    sys.stdout.flush()


def hear():
    return pickle.load(sys.stdin.buffer)


class Child(subprocess.Popen):
    """Runs a script that has muster, numpy and this module's names."""

    def __init__(self, script, **variables):
        preamble = "import signal, numpy, muster\nfrom parties import *\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        environment = os.environ | {"PYTHONPATH": path} | variables
        super().__init__([sys.executable, "-c", preamble + textwrap.dedent(script)], stdin=-1, stdout=-1, env=environment)

    def tell(self, value):
        pickle.dump(value, self.stdin)
        self.stdin.flush()

    def hear(self):
        return pickle.load(self.stdout)


@pytest.fixture
def start_child():
    with contextlib.ExitStack() as started:

        def start(script, **variables):
            child = started.enter_context(Child(script, **variables))
            started.callback(child.kill)
            return child

        yield start


class Bottleneck:
    """Relays connections to a target, until a megabyte has come back on one. It then holds the rest until resume is set."""

    def __init__(self):
        self.target, self.stalled, self.resume = free_address(), threading.Event(), threading.Event()
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        address = f"127.0.0.1:{self._sockets[0].getsockname()[1]}"
        self.options = {"listen": self.target, "advertise": address, "backends": ["tcp"], "silence": 120}
        """Put an endpoint behind it."""
        self._threads = []
        self._start(self._accept)

    def _start(self, function, *args):
        self._threads.append(threading.Thread(target=function, args=args))
        self._threads[-1].start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._sockets[0].accept()
                far = socket.create_connection(self.target.split(":"))
                self._sockets += [near, far]
                self._start(self._relay, near, far)
                self._start(self._relay, far, near)

    def _relay(self, source, sink):
        count = 0
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if (count := count + len(data)) > 1 << 20:
                    self.stalled.set()
                    self.resume.wait()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.resume.set()
        for each in self._sockets:
            with contextlib.suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()


@pytest.fixture
def bottleneck():
    with contextlib.closing(Bottleneck()) as opened:
        yield opened
