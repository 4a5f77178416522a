// A priority queue by time, on which timers and simulated events wait. Simulations spend much of their time here, so
// the heap holds only numbers, and each item stays in the slot that it was put in.

/** A wider heap is shallower, and a node's children share a cache line. */
const CHILDREN = 4;
const FIRST_CAPACITY = 64;

/** Each node's time, its place among the items with that time, and its item's slot. */
const TIME = 0;
const ORDER = 1;
const SLOT = 2;
const FIELDS = 3;

/** Items with equal times come out in the order in which they went in. */
export class TimeHeap<T> {
  private nodes = new Float64Array(FIELDS * FIRST_CAPACITY);
  private size = 0;
  private pushed = 0;
  private readonly items: (T | undefined)[] = [];
  private readonly freeSlots: number[] = [];

  /** Infinity when empty. */
  get nextTime(): number {
    return this.size > 0 ? this.nodes[TIME] : Infinity;
  }

  push(time: number, item: T): void {
    if (FIELDS * this.size === this.nodes.length) this.grow();
    const { nodes } = this;
    const slot = this.freeSlots.pop() ?? this.items.length;
    this.items[slot] = item;
    let at = this.size++;
    while (at > 0) {
      const parent = ((at - 1) / CHILDREN) | 0;
      if (time >= nodes[FIELDS * parent + TIME]) break;
      move(nodes, parent, at);
      at = parent;
    }
    nodes[FIELDS * at + TIME] = time;
    nodes[FIELDS * at + ORDER] = this.pushed++;
    nodes[FIELDS * at + SLOT] = slot;
  }

  pop(): T {
    const { nodes, items } = this;
    const slot = nodes[SLOT] | 0;
    const item = items[slot]!;
    items[slot] = undefined;
    this.freeSlots.push(slot);
    const last = --this.size;
    let at = 0;
    for (let first = 1; first < last; first = CHILDREN * at + 1) {
      let least = first;
      for (let child = first + 1; child < first + CHILDREN && child < last; child++)
        if (isBefore(nodes, child, least)) least = child;
      if (isBefore(nodes, last, least)) break;
      move(nodes, least, at);
      at = least;
    }
    move(nodes, last, at);
    return item;
  }

  private grow(): void {
    const nodes = new Float64Array(2 * this.nodes.length);
    nodes.set(this.nodes);
    this.nodes = nodes;
  }
}

function isBefore(nodes: Float64Array, a: number, b: number): boolean {
  const timeOfA = nodes[FIELDS * a + TIME];
  const timeOfB = nodes[FIELDS * b + TIME];
  return timeOfA < timeOfB || (timeOfA === timeOfB && nodes[FIELDS * a + ORDER] < nodes[FIELDS * b + ORDER]);
}

function move(nodes: Float64Array, from: number, to: number): void {
  nodes[FIELDS * to + TIME] = nodes[FIELDS * from + TIME];
  nodes[FIELDS * to + ORDER] = nodes[FIELDS * from + ORDER];
  nodes[FIELDS * to + SLOT] = nodes[FIELDS * from + SLOT];
}
