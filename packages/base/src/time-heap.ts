// A priority queue by time, on which timers and simulated events wait. In a simulation, ranks that do alike have their
// events at the very same times. So the heap orders batches, and an item joins the batch for its time if it finds one.

interface Batch<T> {
  time: number;
  /** Orders batches of one time. */
  order: number;
  items: (T | undefined)[];
  /** How many items have gone in, and how many have come out. */
  added: number;
  taken: number;
}

/** A power of two. */
const RECENT_BATCHES = 256;
/** Spreads times in milliseconds over those. */
const HASH_FACTOR = 7_654_321.1;

const isBefore = <T>(a: Batch<T>, b: Batch<T>): boolean => a.time < b.time || (a.time === b.time && a.order < b.order);

/** Items with equal times come out in the order in which they went in. */
export class TimeHeap<T> {
  private readonly heap: Batch<T>[] = [];
  /** By a hash of its time, the latest batch. One that has been emptied has the time NaN. */
  private readonly recent: (Batch<T> | undefined)[] = new Array(RECENT_BATCHES).fill(undefined);
  private readonly spare: Batch<T>[] = [];
  private opened = 0;

  /** Infinity when empty. */
  get nextTime(): number {
    return this.heap.length > 0 ? this.heap[0].time : Infinity;
  }

  push(time: number, item: T): void {
    const hash = (time * HASH_FACTOR) & (RECENT_BATCHES - 1);
    let batch = this.recent[hash];
    if (batch === undefined || batch.time !== time) this.recent[hash] = batch = this.open(time);
    batch.items[batch.added++] = item;
  }

  pop(): T {
    const batch = this.heap[0];
    const item = batch.items[batch.taken]!;
    batch.items[batch.taken++] = undefined;
    if (batch.taken === batch.added) this.close(batch);
    return item;
  }

  private open(time: number): Batch<T> {
    const { heap } = this;
    const batch = this.spare.pop() ?? { time, order: 0, items: [], added: 0, taken: 0 };
    batch.time = time;
    batch.order = this.opened++;
    let at = heap.length;
    for (; at > 0 && time < heap[(at - 1) >> 1].time; at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
    heap[at] = batch;
    return batch;
  }

  private close(first: Batch<T>): void {
    const { heap } = this;
    first.time = NaN;
    first.added = first.taken = 0;
    this.spare.push(first);
    const last = heap.pop()!;
    if (last === first) return;
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (isBefore(last, heap[child])) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = last;
  }
}
