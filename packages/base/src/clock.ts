function measureOrigin(): number {
  let best = { width: Infinity, origin: 0 };
  for (let i = 0; i < 5; i++) {
    const before = performance.now();
    const machine = Number(process.hrtime.bigint()) / 1e6;
    const width = performance.now() - before;
    if (width < best.width) best = { width, origin: machine - before - width / 2 };
  }
  return best.origin;
}

const origin = measureOrigin();
const clock = performance;

/** Milliseconds on the machine's monotonic clock, which all its threads and processes share. */
export const now = (): number => origin + clock.now();

/** Node runs a timer with a longer delay at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
