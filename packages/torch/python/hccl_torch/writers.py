"""Knows which calls have yet to fill which memory. There may be thousands, so they are searched by address."""

import bisect
import threading
from collections.abc import Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Writers(Generic[T]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Only the last call to write each span counts, as that one follows the others.
        self._by_span: dict[tuple[int, int], T] = {}
        self._spans: list[tuple[int, int]] = []
        self._longest = 0

    def __bool__(self) -> bool:
        return bool(self._spans)

    def add(self, spans: Sequence[range], writer: T) -> None:
        with self._lock:
            for span in filter(None, spans):
                key = (span.start, span.stop)
                if key not in self._by_span:
                    bisect.insort(self._spans, key)
                self._by_span[key] = writer
                self._longest = max(self._longest, len(span))

    def remove(self, spans: Sequence[range], writer: T) -> None:
        with self._lock:
            for key in {(span.start, span.stop) for span in spans}:
                if self._by_span.get(key) is writer:
                    del self._by_span[key]
                    del self._spans[bisect.bisect_left(self._spans, key)]
            if not self._spans:
                self._longest = 0

    def of(self, spans: Sequence[range]) -> list[T]:
        found: dict[T, None] = {}
        with self._lock:
            for span in filter(None, spans):
                first = bisect.bisect_left(self._spans, (span.start - self._longest + 1, 0))
                last = bisect.bisect_left(self._spans, (span.stop, 0))
                found.update((self._by_span[key], None) for key in self._spans[first:last] if key[1] > span.start)
        return list(found)
