// Who last wrote each part of a range, and who has read it since. That is all it takes to order work on shared memory.
import { firstIndex } from './lists.js';

/** A list with the latest first, which the parts of a span that is cut can share. */
interface Reads<T> {
  reader: T;
  next: Reads<T> | undefined;
}

/** A run with one history. */
export interface Span<T> {
  start: number;
  end: number;
  writer: T | undefined;
  readers: Reads<T> | undefined;
  /** An empty span follows the last. */
  next: Span<T> | undefined;
}

export class AccessHistory<T> {
  /** In order, with no gaps. */
  private readonly spans: Span<T>[];
  /** The index that was last found. Most accesses are to that span or the next. */
  private latest = 0;

  constructor(length: number) {
    const next = { start: length, end: length, writer: undefined, readers: undefined, next: undefined };
    this.spans = [{ start: 0, end: length, writer: undefined, readers: undefined, next }];
  }

  /** The first of the spans that make up exactly this range, which must not be empty. */
  spanAt(start: number, end: number): Span<T> {
    const first = this.cutAt(start);
    const span = this.spans[first];
    if (span.end !== end) this.cutAt(end);
    this.latest = first;
    return span;
  }

  spansIn(start: number, end: number): Span<T>[] {
    return this.spans.slice(this.cutAt(start), this.cutAt(end));
  }

  /** Records a write. The writer must first wait for the writers and readers of the spans that it replaces. */
  overwrite(start: number, end: number, writer: T): void {
    const span = this.spanAt(start, end);
    let merged = 0;
    for (; span.end < end; merged++) [span.end, span.next] = [span.next!.end, span.next!.next];
    if (merged > 0) this.spans.splice(this.latest + 1, merged);
    span.writer = writer;
    span.readers = undefined;
  }

  /** Makes a span start at `at`, and gives its index. */
  private cutAt(at: number): number {
    const { spans } = this;
    const index = this.indexOf(at);
    if (index === spans.length || spans[index].start === at) return index;
    const span = spans[index];
    span.next = { start: at, end: span.end, writer: span.writer, readers: span.readers, next: span.next };
    span.end = at;
    if (index + 1 === spans.length) spans.push(span.next);
    else spans.splice(index + 1, 0, span.next);
    return index + 1;
  }

  private indexOf(at: number): number {
    const { spans, latest } = this;
    const { start, end } = spans[latest];
    if (at >= start && at < end) return latest;
    return at === end ? latest + 1 : firstIndex(spans, (span) => span.end > at);
  }
}
