export function range(length: number): number[] {
  const list: number[] = [];
  for (let i = 0; i < length; i++) list.push(i);
  return list;
}

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

export const largest = (values: readonly number[]): number => values.reduce((most, value) => Math.max(most, value), 0);

export const ascending = (values: Iterable<number>): number[] => [...values].sort((a, b) => a - b);

export function median(values: readonly number[]): number {
  const sorted = ascending(values);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The value at `key`, made on first use. */
export function obtain<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

/** Like `obtain`, but forgets the oldest entry past `limit`. */
export function remember<K, V>(map: Map<K, V>, key: K, limit: number, make: () => V): V {
  const value = obtain(map, key, make);
  if (map.size > limit) map.delete(map.keys().next().value as K);
  return value;
}

/** Groups in order of first appearance. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): T[][] {
  const groups = new Map<K, T[]>();
  for (const item of items) obtain(groups, keyOf(item), () => []).push(item);
  return [...groups.values()];
}

/** The first index in a sorted list at which `reached` holds, or the list's length. */
export function firstIndex<T>(sorted: ArrayLike<T>, reached: (item: T) => boolean): number {
  let low = 0;
  for (let high = sorted.length; low < high;) {
    const middle = (low + high) >> 1;
    if (reached(sorted[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** A first-in first-out queue whose `shift` stays cheap however long it grows. */
export class Queue<T> {
  private items: (T | undefined)[] = [];
  private head = 0;
  private tail = 0;

  get length(): number {
    return this.tail - this.head;
  }

  push(item: T): void {
    this.items[this.tail++] = item;
  }

  peek(): T | undefined {
    return this.head < this.tail ? this.items[this.head] : undefined;
  }

  shift(): T | undefined {
    if (this.head === this.tail) return undefined;
    const item = this.items[this.head];
    this.items[this.head++] = undefined;
    if (this.head === this.tail) this.head = this.tail = 0;
    else if (this.head > 1024 && this.head > this.length) {
      this.items = this.items.slice(this.head, this.tail);
      this.tail -= this.head;
      this.head = 0;
    }
    return item;
  }
}

/** A few things in no order, which come and go without allocating: an array that is emptied gives up its store. */
export class Bag<T> {
  size = 0;
  private readonly items: (T | undefined)[] = [];

  /** Its item, if it has just one. */
  get only(): T | undefined {
    return this.size === 1 ? this.items[0] : undefined;
  }

  add(item: T): void {
    this.items[this.size++] = item;
  }

  /** The item must be present. */
  delete(item: T): void {
    const { items } = this;
    const last = items[--this.size];
    if (last !== item) items[items.indexOf(item)] = last;
    items[this.size] = undefined;
  }

  values(): T[] {
    return this.items.slice(0, this.size) as T[];
  }
}
