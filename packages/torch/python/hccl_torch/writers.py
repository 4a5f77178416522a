"""Knows which calls have yet to fill which memory. There may be thousands, so they are searched by address."""

import bisect
import threading
from collections.abc import Sequence
from typing import Generic, TypeVar

from .spans import Span, overlap

T = TypeVar("T")


class Writers(Generic[T]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Only the last call to write each span counts, as that one follows the others.
        self._by_span: dict[Span, T] = {}
        self._spans: list[Span] = []
        self._longest = 0

    def __bool__(self) -> bool:
        return bool(self._spans)

    def all(self) -> list[T]:
        with self._lock:
            return list(self._by_span.values())

    def add(self, spans: Sequence[Span], writer: T) -> None:
        with self._lock:
            for span in _not_empty(spans):
                if span not in self._by_span:
                    bisect.insort(self._spans, span)
                self._by_span[span] = writer
                self._longest = max(self._longest, span.stop - span.start)

    def remove(self, spans: Sequence[Span], writer: T) -> None:
        with self._lock:
            for span in spans:
                if self._by_span.get(span) is writer:
                    del self._by_span[span]
                    del self._spans[bisect.bisect_left(self._spans, span)]
            if not self._spans:
                self._longest = 0

    def of(self, spans: Sequence[Span]) -> list[T]:
        found: dict[T, None] = {}
        with self._lock:
            for span in _not_empty(spans):
                first = bisect.bisect_left(self._spans, Span(span.start - self._longest + 1, 0))
                last = bisect.bisect_left(self._spans, Span(span.stop, 0))
                found.update((self._by_span[each], None) for each in self._spans[first:last] if overlap(each, span))
        return list(found)


def _not_empty(spans: Sequence[Span]) -> list[Span]:
    return [span for span in spans if span.stop > span.start]
