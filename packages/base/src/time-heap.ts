// A priority queue by time, on which timers and simulated events wait.

interface Entry<T> {
  time: number;
  /** Breaks a tie between equal times. */
  order: number;
  item: T;
}

const parentOf = (index: number): number => (index - 1) >> 1;

const isBefore = <T>(a: Entry<T>, b: Entry<T>): boolean => a.time < b.time || (a.time === b.time && a.order < b.order);

/** A binary heap. Items with equal times come out in the order in which they went in. */
export class TimeHeap<T> {
  private readonly entries: Entry<T>[] = [];
  private pushed = 0;

  /** Infinity when empty. */
  get nextTime(): number {
    return this.entries.length > 0 ? this.entries[0].time : Infinity;
  }

  push(time: number, item: T): void {
    const { entries } = this;
    let at = entries.length;
    while (at > 0 && time < entries[parentOf(at)].time) {
      entries[at] = entries[parentOf(at)];
      at = parentOf(at);
    }
    entries[at] = { time, order: this.pushed++, item };
  }

  pop(): T {
    const { entries } = this;
    const { item } = entries[0];
    const last = entries.length - 1;
    let at = 0;
    for (let child = 1; child < last; child = 2 * at + 1) {
      if (child + 1 < last && isBefore(entries[child + 1], entries[child])) child++;
      if (isBefore(entries[last], entries[child])) break;
      entries[at] = entries[child];
      at = child;
    }
    entries[at] = entries[last];
    entries.pop();
    return item;
  }
}
