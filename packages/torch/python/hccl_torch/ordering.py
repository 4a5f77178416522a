"""Has a group's calls take effect in order, as they do on a device's stream.

A call's inputs cross to the sidecar when it is made, and its outputs come back when it ends. So a call that reads the
output of one that is under way is held back until that has ended, and so are the calls that must follow it.
"""

import threading
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from . import tensors, waits
from .sidecar import Reply, Sidecar


@dataclass
class _Held:
    message: dict[str, Any]
    reply: Reply
    inputs: list[Tensor]
    writers: list[Reply]
    """The calls whose outputs it reads, and that have not ended."""
    failure: BaseException | None = None


def _lane_of(message: dict[str, Any]) -> Hashable:
    """Calls of one lane must reach the sidecar in order."""
    is_point_to_point = message["call"] in ("send", "recv")
    return (message["call"], message["peer"], message["tag"]) if is_point_to_point else None


class CallOrder:
    def __init__(self, sidecar: Sidecar, group: int) -> None:
        self._sidecar = sidecar
        self._group = group
        self._lanes: dict[Hashable, deque[_Held]] = {}
        # A reply's callbacks run in the thread that reads replies.
        self._lock = threading.RLock()

    def request(self, message: dict[str, Any], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Reply:
        writers = self._sidecar.writers_of(inputs)
        lane = _lane_of(message)
        if not writers and lane not in self._lanes:
            reply = self._sidecar.expect(outputs, message["call"] == "recv")
            reply.group = self._group
            self._sidecar.send(reply, message, inputs)
            return reply
        # An input that no call writes may be changed as soon as this returns.
        own = [tensor.detach() if self._sidecar.writers_of([tensor]) else tensor.detach().clone() for tensor in inputs]
        held = _Held(message, self._sidecar.expect(outputs), own, writers)
        held.reply.group = self._group
        with self._lock:
            self._lanes.setdefault(lane, deque()).append(held)
        for writer in list(writers):
            writer.when_filled(lambda ended: self._on_written(held, ended))
        self._advance(lane)
        return held.reply

    def flush(self) -> None:
        """Waits for the calls that are held back."""
        with self._lock:
            replies = [held.reply for lane in self._lanes.values() for held in lane]
        waits.wait_for(replies)

    def _on_written(self, held: _Held, writer: Reply) -> None:
        lane = _lane_of(held.message)
        with self._lock:
            held.writers.remove(writer)
            held.failure = held.failure or writer.failure
            if held.writers:
                return
            # A later call may overwrite them before this one's turn comes.
            if self._lanes[lane][0] is not held:
                held.inputs = [tensor.clone() for tensor in held.inputs]
            self._advance(lane)

    def _advance(self, key: Hashable) -> None:
        with self._lock:
            lane = self._lanes.get(key)
            while lane and not lane[0].writers:
                self._release(lane.popleft())
            if not lane:
                self._lanes.pop(key, None)

    def _release(self, held: _Held) -> None:
        problem = held.failure or tensors.problem_in(held.inputs)
        if problem is None:
            self._sidecar.send(held.reply, held.message, held.inputs)
            return
        # Peers must neither wait for this call nor get garbage from it.
        cause = f"its {held.message['call']} reads a tensor that is missing: {problem}"
        self._sidecar.send(held.reply, {**held.message, "dropCause": cause}, ())
