// A map for whole numbers that are added in rising order and mostly leave in that order, as ops and calls do.
// A `Map` rehashes under such churn, which was a tenth of the cost of a small call.

export class IdMap<T> {
  size = 0;
  private ids: number[] = new Array<number>(8).fill(-1);
  private items = new Array<T | undefined>(8).fill(undefined);
  /** Those that stayed while a whole lap of newer ones came and went. */
  private stragglers: Map<number, T> | undefined;

  get(id: number): T | undefined {
    const slot = id & (this.ids.length - 1);
    return this.ids[slot] === id ? this.items[slot] : this.stragglers?.get(id);
  }

  /** The id must not be present. */
  add(id: number, item: T): void {
    if (2 * ++this.size > this.ids.length) this.grow();
    this.place(id, item);
  }

  take(id: number): T | undefined {
    const { ids, items } = this;
    const slot = id & (ids.length - 1);
    if (ids[slot] !== id) return this.stragglers && this.takeStraggler(id);
    const item = items[slot];
    ids[slot] = -1;
    items[slot] = undefined;
    this.size--;
    return item;
  }

  /** Oldest first. */
  entries(): [number, T][] {
    const slotted = this.ids.flatMap((id, slot): [number, T][] => (id < 0 ? [] : [[id, this.items[slot]!]]));
    return [...slotted, ...(this.stragglers ?? [])].sort(([a], [b]) => a - b);
  }

  values(): T[] {
    return this.entries().map(([, item]) => item);
  }

  private takeStraggler(id: number): T | undefined {
    const item = this.stragglers!.get(id);
    if (this.stragglers!.delete(id)) this.size--;
    return item;
  }

  private place(id: number, item: T): void {
    const slot = id & (this.ids.length - 1);
    if (this.ids[slot] >= 0) (this.stragglers ??= new Map()).set(this.ids[slot], this.items[slot]!);
    this.ids[slot] = id;
    this.items[slot] = item;
  }

  private grow(): void {
    const { ids, items } = this;
    this.ids = new Array<number>(4 * ids.length).fill(-1);
    this.items = new Array<T | undefined>(4 * ids.length).fill(undefined);
    ids.forEach((id, slot) => id >= 0 && this.place(id, items[slot]!));
  }
}
