// How the runtime takes part in the life of its process.
import { type ErrorRecord, HcclError, largest, toRecord } from '@hccl/base';
import { REPORT_VARIABLE, reportToLauncher } from '@hccl/cluster';
import { type Device, theDevice } from '@hccl/device';
import { drainLimitMs } from '@hccl/engine';
import { hostIsIdle } from './idleness.js';
import { liveMembers } from './member.js';

/** Errors from `init`, which every rank tends to meet alike. */
export const initErrors = new WeakSet<object>();

/** A program that ends without `destroy` must not look dead to peers that are still finishing its last call. */
function sayFarewell({ queue }: Device, code: number): void {
  if (code !== 0 || !queue.idle || queue.crashed || liveMembers.size === 0) return;
  const done = new Int32Array(new SharedArrayBuffer(4));
  queue.tell('farewell', done);
  Atomics.wait(done, 0, 0, largest([...liveMembers.values()].map(({ world }) => drainLimitMs(world.settings))));
}

/** Lets `hccl run` print one diagnosis for the job, where each rank would print a stack trace. */
function exitWithReport(error: unknown): void {
  const isJobError = error instanceof HcclError && (error.fatal || initErrors.has(error));
  if (!isJobError || process.listenerCount('uncaughtException') > 0) return;
  reportToLauncher({ error: toRecord(error) });
  process.exit(1);
}

let reporting = false;
let hooked = false;

export function hookReports(): void {
  if (!reporting && process.env[REPORT_VARIABLE]) process.on('uncaughtExceptionMonitor', exitWithReport);
  reporting = true;
}

/** The device, ready for communicators. */
export function hookedDevice(): Device {
  const device = theDevice();
  if (hooked) return device;
  hooked = true;
  device.queue.listeners.fault = (handle: number, record: ErrorRecord): void => liveMembers.get(handle)?.fail(record);
  device.queue.listeners.areYouIdle = async (): Promise<void> =>
    device.queue.tell('idle', await hostIsIdle(device.queue));
  process.on('exit', (code) => sayFarewell(device, code));
  return device;
}
