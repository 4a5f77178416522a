// The device thread's entry point: an engine on the real clock and on TCP.
import { randomUUID } from 'node:crypto';
import { availableParallelism, hostname } from 'node:os';
import { workerData } from 'node:worker_threads';
import { logToStderr, systemClock } from '@hccl/base';
import { type DeviceThreadData, openDeviceMail } from '@hccl/device';
import { tcpTransport } from '@hccl/link';
import { Engine } from './engine.js';
import type { Platform } from './platform.js';

const data = workerData as DeviceThreadData;
const platform: Platform = {
  clock: systemClock,
  transport: tcpTransport,
  hostname: hostname(),
  cores: availableParallelism(),
  processId: randomUUID(),
  log: logToStderr,
  signalSelf: (signal) => process.kill(process.pid, signal),
};
const engine = new Engine(platform, data.heap, openDeviceMail(data));

let crash: string | undefined;
process.on('uncaughtExceptionMonitor', (error) => (crash ??= error?.stack ?? String(error)));
process.on('exit', (code) => engine.reportCrash(crash ?? `it exited with status ${code}`));
