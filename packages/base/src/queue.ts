// A queue for the hot path, where `Array.shift` would copy a long array at every call.

/** Slots that have been taken are given back once there are more than this many, and more than those in use. */
const MAX_SPENT_SLOTS = 1024;

export class Queue<T> {
  length = 0;
  private items: (T | undefined)[] = [];
  private head = 0;

  push(item: T): void {
    this.items[this.head + this.length++] = item;
  }

  peek(): T | undefined {
    return this.length > 0 ? this.items[this.head] : undefined;
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.items[this.head];
    this.items[this.head++] = undefined;
    if (--this.length === 0) this.head = 0;
    else if (this.head > MAX_SPENT_SLOTS && this.head > this.length) {
      this.items = this.items.slice(this.head, this.head + this.length);
      this.head = 0;
    }
    return item;
  }
}
