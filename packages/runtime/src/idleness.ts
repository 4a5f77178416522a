// Only Node knows whether anything could still wake this thread: its list of active resources leaves out workers and
// the thread pool. So we stop holding the event loop open for a moment, and see whether Node would exit.
import { ignore } from '@hccl/base';
import type { Bridge } from '@hccl/device';

/** A loop with nothing to wait for ends at once, so this need only outlast one turn. */
const PROBE_MS = 20;

/** Whether nothing but the device could lead this thread to make another call. */
export function isThreadIdle(bridge: Bridge): Promise<boolean> {
  return new Promise((resolve) => {
    // The process is not ending, so the program's own listeners must not hear that it is.
    const listeners = process.rawListeners('beforeExit') as NodeJS.BeforeExitListener[];
    const end = (isIdle: boolean): void => {
      clearTimeout(timer);
      clearImmediate(release);
      process.off('beforeExit', onIdle);
      for (const listener of listeners.reverse()) process.prependListener('beforeExit', listener);
      bridge.readNotices();
      // If the last call has ended meanwhile, the process is ending after all, and one more turn lets them hear it.
      setImmediate(ignore);
      resolve(isIdle);
    };
    const onIdle = (): void => end(true);
    const timer = setTimeout(() => end(false), PROBE_MS).unref();
    process.removeAllListeners('beforeExit').on('beforeExit', onIdle);
    // The bridge takes hold again when it has read this request, so it can only let go in a later event.
    const release = setImmediate(() => bridge.letGo());
  });
}
