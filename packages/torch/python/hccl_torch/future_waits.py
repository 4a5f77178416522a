"""Tells a recording when the script waits for the future of a call, or for a future that was made from one.

PyTorch makes those futures in C++, so they cannot be of a subclass. Its own methods are wrapped instead, and only in a
job that is recorded.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch

_on_wait: WeakKeyDictionary[Any, list[Callable[[], None]]] = WeakKeyDictionary()


def watch(future: Any, on_wait: Callable[[], None]) -> None:
    """`on_wait` must not hold the future, which could then never be freed."""
    _wrap_futures()
    _on_wait[future] = [on_wait]


def _made_from(sources: Sequence[Any], future: Any) -> Any:
    _on_wait[future] = [on_wait for source in sources for on_wait in _on_wait.get(source, ())]
    return future


@functools.cache
def _wrap_futures() -> None:
    native: Any = torch._C
    wait, then, collect_all = native.Future.wait, native.Future.then, native._collect_all

    def watched_wait(future: Any) -> Any:
        for on_wait in _on_wait.get(future, ()):
            on_wait()
        return wait(future)

    native.Future.wait = watched_wait
    native.Future.then = lambda future, callback: _made_from([future], then(future, callback))
    native._collect_all = lambda futures: _made_from(futures, collect_all(futures))
