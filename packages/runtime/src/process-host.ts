// The one host of a real process, and its part in that process's end.
import { launcherWants, reportToLauncher } from '@hccl/settings';
import { HcclError, largest, logToStderr, ownFile, toRecord } from '@hccl/base';
import { Device, drainLimitMs, reserveHeap, startDeviceThread } from '@hccl/device';
import { Host } from './host.js';
import { isThreadIdle } from './idleness.js';

/** Errors from `init`, which every rank tends to meet alike. */
export const initErrors = new WeakSet<object>();

let host: Host | undefined;
let reportsErrors = false;

/** The first use reserves device memory, and starts the device thread. */
export function processHost(): Host {
  if (host) return host;
  const heap = reserveHeap();
  const bridge = startDeviceThread(ownFile('device-thread.cjs'), heap);
  const started = new Host(new Device(heap, bridge), { log: logToStderr, isIdle: () => isThreadIdle(bridge) });
  process.on('exit', (code) => code === 0 && leaveJobs(started));
  host = started;
  return host;
}

/** A program that ends without `destroy` must not look dead to peers that are still finishing its last call. */
function leaveJobs({ device, engine, comms }: Host): void {
  if (!device.bridge.isIdle || device.bridge.hasCrashed || comms.size === 0) return;
  const limitMs = largest([...comms.values()].map(({ world }) => drainLimitMs(world.settings)));
  const done = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  engine.tell.leave(done);
  Atomics.wait(done, 0, 0, limitMs);
}

/** Lets `hccl run` print one diagnosis for the job, where each rank would print a stack trace. */
export function reportErrorsToLauncher(): void {
  if (!reportsErrors && launcherWants(process.env, 'error')) process.on('uncaughtExceptionMonitor', exitWithReport);
  reportsErrors = true;
}

function exitWithReport(error: unknown): void {
  const isJobError = error instanceof HcclError && (error.fatal || initErrors.has(error));
  if (!isJobError || process.listenerCount('uncaughtException') > 0) return;
  reportToLauncher('error', toRecord(error));
  process.exit(1);
}
