// The machine's monotonic clock, and Node's timers.
import type { Clock, Timer } from './clock.js';

/** Node runs a timer with a longer delay at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** `setTimeout` can be a millisecond off, so this last stretch is slept in `Atomics.wait`, which is far closer. */
const BLOCKING_MS = 1.2;
const ORIGIN_SAMPLES = 5;

/** `performance.now` is cheap to read, but counts from the start of each process. This is where that start lies. */
function measureOrigin(): number {
  let best = { width: Infinity, origin: 0 };
  for (let i = 0; i < ORIGIN_SAMPLES; i++) {
    const before = performance.now();
    const machine = Number(process.hrtime.bigint()) / 1e6;
    const width = performance.now() - before;
    if (width < best.width) best = { width, origin: machine - before - width / 2 };
  }
  return best.origin;
}

const origin = measureOrigin();
// The global is a getter, which costs as much as the reading.
const counter = performance;
const neverNotified = new Int32Array(new SharedArrayBuffer(4));

const now = (): number => origin + counter.now();

function after(delayMs: number, action: () => void): Timer {
  const timeout = setTimeout(action, Math.min(delayMs, MAX_TIMER_MS));
  return { cancel: () => clearTimeout(timeout) };
}

function afterInput(action: () => void): Timer {
  const immediate = setImmediate(action);
  return { cancel: () => clearImmediate(immediate) };
}

function at(time: number, action: () => void): Timer {
  let timer: Timer;
  const block = (): void => {
    const leftMs = time - now();
    if (leftMs > 0) Atomics.wait(neverNotified, 0, 0, leftMs);
    action();
  };
  const approach = (): void => {
    const leftMs = time - now();
    // Input is read first, so that blocking delays nothing that has already arrived.
    timer = leftMs <= BLOCKING_MS ? afterInput(block) : after(Math.max(1, leftMs - 1), approach);
  };
  approach();
  return { cancel: () => timer.cancel() };
}

/** All threads and processes of one machine read the same time from it. */
export const systemClock: Clock = { now, after, at, afterInput };
