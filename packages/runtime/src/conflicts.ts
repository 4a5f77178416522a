// Finds the calls of a group that use the same memory, where at least one of the two writes it.
import { firstIndex, obtain } from '@hccl/base';

/** A run of bytes with one history. */
interface Span {
  start: number;
  end: number;
  /** The last call to write it, and those that have read it since. */
  writer: number | undefined;
  readers: number[];
}

export interface Access {
  /** What a call reads. */
  send: ArrayBufferView | undefined;
  /** What it writes. */
  recv: ArrayBufferView | undefined;
}

/** Makes a span start at `at`, and gives its index. */
function cut(spans: Span[], at: number): number {
  const index = firstIndex(spans, (span) => span.end > at);
  const span = spans[index];
  if (span.start === at) return index;
  spans.splice(index + 1, 0, { start: at, end: span.end, writer: span.writer, readers: span.readers.slice() });
  span.end = at;
  return index + 1;
}

/** For each call, the indexes of the earlier calls that it must wait for. */
export function conflictsAmong(calls: readonly Access[]): number[][] {
  const byBuffer = new Map<ArrayBufferLike, Span[]>();
  const spansOf = (array: ArrayBufferView | undefined): Span[] => {
    if (!array?.byteLength) return [];
    const spans = obtain(byBuffer, array.buffer, () => [{ start: 0, end: Infinity, writer: undefined, readers: [] }]);
    return spans.slice(cut(spans, array.byteOffset), cut(spans, array.byteOffset + array.byteLength));
  };
  return calls.map(({ send, recv }, index) => {
    const earlier: number[] = [];
    for (const span of spansOf(send === recv ? undefined : send)) {
      if (span.writer !== undefined) earlier.push(span.writer);
      span.readers.push(index);
    }
    for (const span of spansOf(recv)) {
      if (span.writer !== undefined) earlier.push(span.writer);
      for (const reader of span.readers) if (reader !== index) earlier.push(reader);
      span.writer = index;
      span.readers = [];
    }
    return earlier.length > 1 ? [...new Set(earlier)] : earlier;
  });
}
