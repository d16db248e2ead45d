"""Measure CPU time, and stop peers that take too long."""

import multiprocessing
import os
import time
from collections.abc import Callable
from multiprocessing.connection import Connection


def timed[T](fn: Callable[[], T]) -> tuple[T, float]:
    """Return `fn()` and its CPU seconds, counting child processes that ended during the call."""
    start = _cpu_seconds()
    result = fn()
    return result, _cpu_seconds() - start


def limited[T](fn: Callable[[], T], seconds: float) -> T | None:
    """Return `fn()` from a forked process, or None if it takes over `seconds` of wall time.

    The result must pickle. To time it too, use ``limited(lambda: timed(fn), seconds)``.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_result, args=(fn, sender))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else None
    except EOFError:
        raise RuntimeError("The child process failed; see its output above.") from None
    finally:
        child.kill()
        child.join()
        receiver.close()


def _send_result(fn: Callable[[], object], sender: Connection) -> None:
    sender.send(fn())


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
