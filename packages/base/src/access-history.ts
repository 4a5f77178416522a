// Who last wrote each part of a range, and who has read it since. That is all it takes to order work on shared memory.
import { firstIndex } from './lists.js';

/** A run with one history. */
export interface Span<T> {
  start: number;
  end: number;
  writer: T | undefined;
  readers: T[];
}

export class AccessHistory<T> {
  /** In order, with no gaps. */
  private readonly spans: Span<T>[];

  constructor(length: number) {
    this.spans = [{ start: 0, end: length, writer: undefined, readers: [] }];
  }

  /** The spans that make up exactly this range. A reader adds itself to each. */
  spansIn(start: number, end: number): Span<T>[] {
    return this.spans.slice(this.cutAt(start), this.cutAt(end));
  }

  /** Records a write, and gives the spans that it replaces. The writer must wait for their writers and readers. */
  overwrite(start: number, end: number, writer: T): Span<T>[] {
    const first = this.cutAt(start);
    const count = this.cutAt(end) - first;
    return this.spans.splice(first, count, { start, end, writer, readers: [] });
  }

  /** Makes a span start at `at`, and gives its index. */
  private cutAt(at: number): number {
    const index = firstIndex(this.spans, (span) => span.end > at);
    const span = this.spans[index];
    if (span === undefined || span.start === at) return index;
    this.spans.splice(index + 1, 0, { start: at, end: span.end, writer: span.writer, readers: span.readers.slice() });
    span.end = at;
    return index + 1;
  }
}
