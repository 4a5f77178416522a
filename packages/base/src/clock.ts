// The seam for time. Links and the engine read the time and set timers only through a `Clock`, so that tests can run
// them on a virtual one.

export interface Timer {
  cancel(): void;
}

/** Times are in milliseconds. */
export interface Clock {
  now(): number;
  /** An ordinary timer, which may be a millisecond early or late. */
  after(delayMs: number, action: () => void): Timer;
  /** A timer for pacing. It is accurate to tens of microseconds, and may block the thread for its last millisecond. */
  at(time: number, action: () => void): Timer;
  /** Runs `action` as soon as all input that has already arrived has been read. */
  afterInput(action: () => void): Timer;
}

/** Resolves after the delay, or rejects as soon as the signal is aborted. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const onAbort = (): void => {
      timer.cancel();
      reject(signal!.reason);
    };
    const timer = clock.after(delayMs, () => {
      signal?.removeEventListener('abort', onAbort);
      resolve();
    });
    signal?.addEventListener('abort', onAbort);
  });
}

export function repeat(clock: Clock, intervalMs: number, action: () => void): Timer {
  const tick = (): void => {
    timer = clock.after(intervalMs, tick);
    action();
  };
  let timer = clock.after(intervalMs, tick);
  return { cancel: () => timer.cancel() };
}

/** A timeout for an answer. If this process was paused meanwhile, an answer that came during the pause still counts. */
export function answerTimeout(clock: Clock, delayMs: number, action: () => void): Timer {
  let timer = clock.after(delayMs, () => (timer = clock.afterInput(action)));
  return { cancel: () => timer.cancel() };
}
