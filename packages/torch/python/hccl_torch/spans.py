"""The memory that a tensor's elements lie in."""

import mmap
from typing import NamedTuple

import torch
from torch import Tensor


class Span(NamedTuple):
    """The addresses from a tensor's first byte to its last."""

    start: int
    stop: int
    dimensions: tuple[tuple[int, int], ...] = ()
    """If there may be gaps: the length and the stride in bytes of each dimension, and last those of an element."""


def span_of(tensor: Tensor) -> Span:
    start = tensor.data_ptr()
    if tensor.is_contiguous():
        return Span(start, start + tensor.nbytes)
    size = tensor.element_size()
    dimensions = (*zip(tensor.shape, (stride * size for stride in tensor.stride()), strict=True), (size, 1))
    return Span(start, start + 1 + sum((length - 1) * stride for length, stride in dimensions), dimensions)


def overlap(one: Span, other: Span) -> bool:
    """Two columns of a matrix lie between each other, and yet share no byte."""
    if one.stop <= other.start or other.stop <= one.start:
        return False
    if one == other or not (one.dimensions or other.dimensions):
        return True
    start = min(one.start, other.start)
    # Only the pages that are touched take memory.
    flags = torch.frombuffer(mmap.mmap(-1, max(one.stop, other.stop) - start), dtype=torch.bool)

    def flags_of(span: Span) -> Tensor:
        dimensions = [each for each in span.dimensions if each[1] > 0] or [(span.stop - span.start, 1)]
        lengths, strides = zip(*dimensions, strict=True)
        return flags.as_strided(lengths, strides, span.start - start)

    flags_of(one).fill_(True)
    return bool(flags_of(other).any())
