// How the runtime takes part in the life of its process.
import { writeSync } from 'node:fs';
import { type ErrorRecord, HcclError, REPORT_MARK, REPORT_VARIABLE, toRecord } from '@hccl/cluster';
import { type Device, theDevice } from '@hccl/device';
import { liveMembers } from './member.js';

const FAREWELL_MS = 1000;
/** Standard streams and IPC channels are open in most programs, and say nothing of what they will do next. */
const AMBIENT = new Set(['PipeWrap', 'TTYWrap']);

/** Errors from `init`, which every rank tends to meet alike. */
export const initErrors = new WeakSet<object>();

/** Whether anything but the device could wake this thread. The device's own port is the one that is allowed for. */
const isIdle = (): boolean => process.getActiveResourcesInfo().filter((kind) => !AMBIENT.has(kind)).length <= 1;

/** A program that ends without `destroy` must not look dead to peers that are still finishing its last call. */
function sayFarewell({ queue }: Device, code: number): void {
  if (code !== 0 || !queue.idle || liveMembers.size === 0) return;
  const done = new Int32Array(new SharedArrayBuffer(4));
  queue.tell('farewell', done);
  Atomics.wait(done, 0, 0, FAREWELL_MS);
}

/** Lets `hccl run` print one diagnosis for the job, where each rank would print a stack trace. */
function reportToLauncher(error: unknown): void {
  const isJobError = error instanceof HcclError && (error.fatal || initErrors.has(error));
  if (!isJobError || process.listenerCount('uncaughtException') > 0) return;
  writeSync(2, `${REPORT_MARK}${JSON.stringify(toRecord(error))}\n`);
  process.exit(1);
}

let reporting = false;
let hooked = false;

export function hookReports(): void {
  if (!reporting && process.env[REPORT_VARIABLE]) process.on('uncaughtExceptionMonitor', reportToLauncher);
  reporting = true;
}

/** The device, ready for communicators. */
export function hookedDevice(): Device {
  const device = theDevice();
  if (hooked) return device;
  hooked = true;
  device.queue.listeners.fault = (handle: number, record: ErrorRecord): void => liveMembers.get(handle)?.fail(record);
  device.queue.listeners.areYouIdle = (): void => device.queue.tell('idle', isIdle());
  process.on('exit', (code) => sayFarewell(device, code));
  return device;
}
