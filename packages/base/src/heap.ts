/** A binary heap of items by time. Items with equal times come out in the order they went in. */
export class TimeHeap<T> {
  private readonly entries: { time: number; order: number; item: T }[] = [];
  private pushed = 0;

  /** Infinity when empty. */
  get nextTime(): number {
    return this.entries.length > 0 ? this.entries[0].time : Infinity;
  }

  push(time: number, item: T): void {
    const { entries } = this;
    const entry = { time, order: this.pushed++, item };
    let at = entries.length;
    for (; at > 0 && time < entries[(at - 1) >> 1].time; at = (at - 1) >> 1) entries[at] = entries[(at - 1) >> 1];
    entries[at] = entry;
  }

  pop(): T {
    const { entries } = this;
    const { item } = entries[0];
    const last = entries.length - 1;
    let at = 0;
    for (let child = 1; child < last; at = child, child = 2 * at + 1) {
      if (child + 1 < last && this.before(child + 1, child)) child++;
      if (this.before(last, child)) break;
      entries[at] = entries[child];
    }
    entries[at] = entries[last];
    entries.pop();
    return item;
  }

  private before(i: number, j: number): boolean {
    const a = this.entries[i];
    const b = this.entries[j];
    return a.time < b.time || (a.time === b.time && a.order < b.order);
  }
}
