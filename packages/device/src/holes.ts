// The free runs among an allocator's allocations. Every operation takes logarithmic time, however many there are.
import { OrderedMap } from '@js-sdsl/ordered-map';

/** More than any start or length, so that one double holds both. */
const MAX_UNITS = 2 ** 26;

const keyOf = (start: number, length: number): number => length * MAX_UNITS + start;

export class Holes {
  /** The start of each, by length and then by start. */
  private readonly byLength = new OrderedMap<number, number>();
  private readonly endsByStart = new Map<number, number>();
  private readonly startsByEnd = new Map<number, number>();

  add(start: number, end: number): void {
    this.byLength.setElement(keyOf(start, end - start), start);
    this.endsByStart.set(start, end);
    this.startsByEnd.set(end, start);
  }

  /** Cuts a run from the smallest hole that holds it, and gives its start. */
  takeBestFit(length: number): number | undefined {
    if (this.endsByStart.size === 0) return undefined;
    const found = this.byLength.lowerBound(keyOf(0, length));
    if (!found.isAccessible()) return undefined;
    const start = found.pointer[1];
    const end = this.takeFrom(start);
    if (start + length < end) this.add(start + length, end);
    return start;
  }

  /** Takes out the hole that begins at `start`, and gives its end. With none there, it gives `start`. */
  takeFrom(start: number): number {
    const end = this.endsByStart.get(start);
    if (end === undefined) return start;
    this.byLength.eraseElementByKey(keyOf(start, end - start));
    this.endsByStart.delete(start);
    this.startsByEnd.delete(end);
    return end;
  }

  /** The same for the hole that ends at `end`, whose start it gives. */
  takeUpTo(end: number): number {
    const start = this.startsByEnd.get(end);
    if (start !== undefined) this.takeFrom(start);
    return start ?? end;
  }
}
