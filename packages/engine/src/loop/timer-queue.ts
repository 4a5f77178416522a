import { now, TimeHeap } from '@hccl/base';

/** `setTimeout` can be a millisecond off, so the last stretch is slept in `Atomics.wait`, which is far closer. */
const FINE_MS = 1.2;

/** Runs actions at absolute times, in order, and never early. */
export class Agenda {
  private readonly heap = new TimeHeap<() => void>();
  private readonly nap = new Int32Array(new SharedArrayBuffer(4));
  private timer: NodeJS.Timeout | undefined;
  private armedFor = Infinity;
  private napping = false;

  /** `wake` is called when something is due, and must call `runDue`. */
  constructor(private readonly wake: () => void) {}

  at(time: number, action: () => void): void {
    this.heap.push(time, action);
  }

  /** Runs the earliest action if its time has come. */
  runDue(): boolean {
    if (this.heap.nextTime === Infinity || this.heap.nextTime > now()) return false;
    this.heap.pop()();
    return true;
  }

  /** Makes sure of a wake-up for the earliest action. */
  arm(): void {
    const time = this.heap.nextTime;
    if (time >= this.armedFor || this.napping) return;
    clearTimeout(this.timer);
    const left = time - now();
    this.napping = left <= FINE_MS;
    this.armedFor = time;
    // An immediate comes after the sockets have been read, so a nap delays nothing that has already arrived.
    if (this.napping) setImmediate(() => this.fire());
    else this.timer = setTimeout(() => this.fire(), Math.min(Math.max(1, left - 1), 2 ** 30));
  }

  private fire(): void {
    const left = this.heap.nextTime - now();
    if (this.napping && left > 0 && left <= FINE_MS) Atomics.wait(this.nap, 0, 0, left);
    this.napping = false;
    this.armedFor = Infinity;
    this.wake();
  }
}
