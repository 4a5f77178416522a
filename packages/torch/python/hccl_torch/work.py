"""The handle of a call that is under way."""

import atexit
import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import future_waits, waits
from .dynamo import never_compiled
from .errors import HcclError
from .sidecar import Reply

_SETTLER = "hccl-future"


def profiled(name: str) -> AbstractContextManager[Any]:
    if torch.autograd._profiler_enabled():
        return torch.profiler.record_function(f"hccl:{name}")
    return contextlib.nullcontext()


def _unless_in_callback(on_wait: Callable[[Sequence[Reply]], None], replies: Sequence[Reply]) -> None:
    """The script goes on computing while a future's callback waits."""
    if threading.current_thread().name != _SETTLER:
        on_wait(replies)


@never_compiled
class Work(dist.Work):
    def __init__(
        self,
        replies: Sequence[Reply],
        tensors: Sequence[Tensor],
        on_wait: Callable[[Sequence[Reply]], None] | None,
        on_seen: Callable[[Reply], None],
    ) -> None:
        super().__init__()
        self.replies = replies
        self.tensors = list(tensors)
        self.source: int | None = None
        self.is_all_reduce = False
        self._on_wait = on_wait
        self._on_seen = on_seen
        self._future: torch.futures.Future[list[Tensor]] | None = None
        self._settler: threading.Thread | None = None
        self._settled: Future[None] | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._block(timeout.total_seconds() if timeout else None)
        if not self.is_completed():
            raise HcclError("HCCL_E_TIMEOUT", f"wait: the call has not ended after {timeout}, and goes on")
        # As with gloo, the future's callbacks have run by then. One of those may itself be the caller.
        if self._settled and threading.current_thread() is not self._settler:
            waits.wait_for([self._settled])
        self.result()
        return True

    def result(self) -> list[Tensor]:
        waits.wait_for(self.replies)
        failure = self.exception()
        if failure:
            raise failure
        return self.tensors

    def is_completed(self) -> bool:
        return all(reply.done() for reply in self.replies)

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> BaseException | None:
        failed = [reply for reply in self.replies if reply.done() and reply.failure]
        for reply in failed:
            self._on_seen(reply)
        return failed[0].failure if failed else None

    def _source_rank(self) -> int:
        self.result()
        return int(self.replies[0].result()["peer"]) if self.source is None else self.source

    source_rank = _source_rank

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        if self._future is None:
            ended: torch.futures.Future[None] = torch.futures.Future()
            # DDP crashes on a future that was given an exception, but not on one whose callback has raised it.
            self._future = ended.then(lambda _: self.result())
            if self._on_wait:
                future_waits.watch(self._future, functools.partial(_unless_in_callback, self._on_wait, self.replies))
            if self.is_completed():
                ended.set_result(None)
            else:
                self._settle_later(ended)
            # DDP waits for its futures at the end of the backward pass, in C++. Recordings and the search for a
            # deadlock must see that wait, so we make it just before.
            if self.is_all_reduce and torch._C._current_graph_task_id() >= 0:
                torch.autograd.Variable._execution_engine.queue_callback(self._block)
        return self._future

    def _block(self, timeout_s: float | None = None) -> None:
        if self._on_wait:
            self._on_wait(self.replies)
        with profiled("wait"):
            waits.wait_for(self.replies, timeout_s)

    def _settle_later(self, ended: torch.futures.Future[None]) -> None:
        """A callback may wait for another call, as PowerSGD's do, so each future has a thread to itself."""
        settled: Future[None] = Future()

        def settle() -> None:
            try:
                waits.wait_for(self.replies)
                ended.set_result(None)
            finally:
                settled.set_result(None)

        self._settled = settled
        self._settler = threading.Thread(target=settle, name=_SETTLER, daemon=True)
        waits.count_as_caller(self._settler)
        self._settler.start()


@atexit.register
def _join_settlers() -> None:
    """A thread that is inside PyTorch when Python ends aborts the process.

    The sidecar registers its own handler later, so that has run already, and every call has ended or failed.
    """
    for thread in threading.enumerate():
        if thread.name == _SETTLER:
            thread.join()
