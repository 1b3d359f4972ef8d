"""Running an actor's calls: on threads, or on an event loop."""

from __future__ import annotations

import pickle
import queue
import threading
from collections.abc import Callable
from typing import Any

from . import _messages, _native
from ._future import start
from ._stopping import Stopped, on_stop

Start = Callable[[], tuple[object, int]]
"""Returns the actor, and the handle of its host."""

# A signal that another thread has taken does not end the main thread's wait, so that wakes this often.
_SIGNALS = 0.1


def _read(pickled: memoryview) -> tuple[str, Any, Any]:
    request = pickle.loads(pickled)
    return (request, (), {}) if isinstance(request, str) else request


def _answering(operation: bytes, host: int, request: int, raised: bool) -> bytes:
    return b'%s {"host":%d,"request":%d,"raised":%s}' % (operation, host, request, b"true" if raised else b"false")


def _next(host: int, answered: int = 0, raised: bool = False, answer: bytes = b"") -> tuple[int, memoryview]:
    reply = _native.run(_answering(b"host.next", host, answered, raised), answer)
    return int.from_bytes(reply[:8], "little"), reply[8:]


def _run(instance: object, request: int, pickled: memoryview) -> tuple[bool, bytes]:
    name = "unpickling the call"
    outside = _native.scope.set(request)
    try:
        name, args, kwargs = _read(pickled)
        return False, _messages.dumps(getattr(instance, name)(*args, **kwargs), "its result")
    except (Stopped, SystemExit):
        raise
    except BaseException as error:
        return True, _messages.failure(name, error)
    finally:
        _native.scope.reset(outside)


def _serve(instance: object, host: int) -> None:
    request, pickled = _next(host)
    while True:
        request, pickled = _next(host, request, *_run(instance, request, pickled))


def serve_in_threads(begin: Start, concurrency: int) -> None:
    """With one thread, that is the main one, which has also run the constructor: torch keeps its device and modes by thread."""
    instance, host = begin()
    if concurrency == 1:
        _serve(instance, host)
    ended: queue.SimpleQueue[BaseException] = queue.SimpleQueue()

    def serve() -> None:
        try:
            _serve(instance, host)
        except BaseException as error:
            ended.put(error)

    for number in range(concurrency):
        threading.Thread(target=serve, name=f"muster-call-{number}", daemon=True).start()
    while True:
        try:
            raise ended.get(timeout=_SIGNALS)
        except queue.Empty:
            continue


def serve_in_loop(begin: Start, concurrency: int) -> None:
    """Runs the constructor and every method on the main thread's event loop. A call that its caller gives up is cancelled."""
    import asyncio
    import inspect

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    ended: asyncio.Future[None] = loop.create_future()
    slots = threading.Semaphore(concurrency)
    tasks: set[asyncio.Task[None]] = set()

    def end(error: BaseException) -> None:
        if not ended.done():
            ended.set_exception(error)

    async def run(instance: object, host: int, request: int, pickled: memoryview) -> None:
        name, task = "unpickling the call", asyncio.current_task()
        assert task
        _native.scope.set(request)
        try:
            name, args, kwargs = _read(pickled)
            result = getattr(instance, name)(*args, **kwargs)
            if inspect.iscoroutine(result):
                abandoned = start("a call", "host.abandoned", bool, request=request)
                abandoned.add_done_callback(lambda _: task.done() or loop.call_soon_threadsafe(task.cancel))
                result = await result
            raised, answer = False, _messages.dumps(result, "its result")
        except (Stopped, SystemExit) as error:
            return end(error)
        except BaseException as error:
            raised, answer = True, _messages.failure(name, error)
        _native.run(_answering(b"host.answer", host, request, raised), answer)
        slots.release()

    def begin_call(*call: Any) -> None:
        tasks.add(task := loop.create_task(run(*call)))
        task.add_done_callback(tasks.discard)

    def fetch(instance: object, host: int) -> None:
        try:
            while slots.acquire():
                loop.call_soon_threadsafe(begin_call, instance, host, *_next(host))
        except Exception as error:
            loop.call_soon_threadsafe(end, error)

    def stop() -> None:
        loop.call_soon_threadsafe(end, Stopped())
        if asyncio.current_task(loop) in tasks:  # A method that blocks would never let the loop see that.
            raise Stopped

    def tick() -> None:
        loop.call_later(_SIGNALS, tick)

    async def serve() -> None:
        threading.Thread(target=fetch, args=begin(), name="muster-calls", daemon=True).start()
        on_stop(stop)  # The loop's own handlers would be shared with forks.
        tick()
        try:
            await ended
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    loop.run_until_complete(serve())
