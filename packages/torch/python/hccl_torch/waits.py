"""Knows which threads wait for a call, since a deadlock can be reported only if none could make another."""

import concurrent.futures
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any
from weakref import WeakSet

_callers: WeakSet[threading.Thread] = WeakSet()
_waiting: dict[threading.Thread, Future[Any]] = {}


def count_as_caller(thread: threading.Thread) -> None:
    """A daemon thread, such as that of a progress bar, is otherwise taken never to make a call."""
    _callers.add(thread)


def wait_for(futures: Sequence[Future[Any]], timeout_s: float | None = None) -> None:
    """A wait with a timeout ends by itself, and so is no part of a deadlock."""
    if timeout_s is not None:
        concurrent.futures.wait(futures, timeout_s)
        return
    thread = threading.current_thread()
    try:
        for future in futures:
            _waiting[thread] = future
            future.exception()
    finally:
        _waiting.pop(thread, None)


def is_idle() -> bool:
    threads = [thread for thread in threading.enumerate() if not thread.daemon or thread in _callers]
    awaited = [_waiting.get(thread) for thread in threads]
    return all(future is not None and not future.done() for future in awaited)
