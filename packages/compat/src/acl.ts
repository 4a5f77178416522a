// The calls of Ascend's runtime that HCCL programs use.
import { launchedRank, variable } from '@hccl/settings';
import { badArgument, show } from '@hccl/base';
import { readRankTable, serversOf } from '@hccl/cluster';
import { checkStream, type CopyDirection, type Event, type Stream } from '@hccl/device';
import { processAdapter } from '@hccl/runtime';
import { type Count, countOf, elements, type Pointer, present } from './arguments.js';
import {
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  aclrtMemcpyKind,
  aclrtMemMallocPolicy,
} from './enums.js';
import { destroyAll } from './registry.js';

export type aclrtStream = Stream;

/** An event that can be recorded again and again. */
export interface aclrtEvent {
  recorded: Event | undefined;
}

const streams = new Set<Stream>();
const destroyed = new WeakSet<Stream>();

/** Null is the default stream. */
export function streamOf(what: string, stream: aclrtStream | null | undefined): Stream {
  const given = stream ?? undefined;
  checkStream(given, what);
  if (given && destroyed.has(given)) throw badArgument(`${what}: the stream was destroyed`);
  return given ?? processAdapter().defaultStream;
}

export async function aclInit(_configPath?: string | null): Promise<void> {
  processAdapter();
}

/** Destroys any communicator that is left. */
export const aclFinalize = (): Promise<void> => destroyAll();

/** A process has one device, whatever its number. */
export async function aclrtSetDevice(deviceId: number): Promise<void> {
  countOf('aclrtSetDevice', 'deviceId', deviceId);
  processAdapter();
}

export async function aclrtSynchronizeDevice(): Promise<void> {
  await Promise.all([processAdapter().defaultStream, ...streams].map((stream) => stream.synchronize()));
}

export async function aclrtResetDevice(deviceId: number): Promise<void> {
  countOf('aclrtResetDevice', 'deviceId', deviceId);
  await aclrtSynchronizeDevice();
}

/** The ranks of this rank's server in RANK_TABLE_FILE; 1 without a table. */
export function aclrtGetDeviceCount(): number {
  const file = variable(process.env, 'RANK_TABLE_FILE');
  const rank = launchedRank(process.env)?.rank ?? 0;
  if (!file) return 1;
  return serversOf(readRankTable(file).topology).find((ranks) => ranks.includes(rank))?.length ?? 1;
}

export function aclrtMalloc(size: Count, policy: aclrtMemMallocPolicy = 0): Uint8Array {
  if (!Object.values(aclrtMemMallocPolicy).includes(policy))
    throw badArgument(`aclrtMalloc: policy is ${show(policy)}, not an ACL_MEM_MALLOC constant`);
  return processAdapter().device.alloc('uint8', countOf('aclrtMalloc', 'size', size));
}

/** Pinned host memory is in device memory too, so that copies from it need no help from the host. */
export const aclrtMallocHost = (size: Count): Uint8Array =>
  processAdapter().device.alloc('uint8', countOf('aclrtMallocHost', 'size', size));

export const aclrtFree = (pointer: Uint8Array): void =>
  processAdapter().device.free(present('aclrtFree', 'the pointer', pointer));

export const aclrtFreeHost = (pointer: Uint8Array): void =>
  processAdapter().device.free(present('aclrtFreeHost', 'the pointer', pointer));

const DIRECTIONS = new Map<aclrtMemcpyKind, CopyDirection>([
  [ACL_MEMCPY_HOST_TO_DEVICE, 'toDevice'],
  [ACL_MEMCPY_DEVICE_TO_HOST, 'toHost'],
]);

function queueCopy(
  what: string,
  dst: Pointer,
  destMax: Count,
  src: Pointer,
  count: Count,
  kind: aclrtMemcpyKind,
  stream: Stream | undefined,
): Promise<void> {
  const bytes = countOf(what, 'count', count);
  if (bytes > countOf(what, 'destMax', destMax))
    throw badArgument(`${what}: count is ${count}, but destMax is only ${destMax}`);
  if (!Object.values(aclrtMemcpyKind).includes(kind))
    throw badArgument(`${what}: kind is ${show(kind)}, not an ACL_MEMCPY constant`);
  const adapter = processAdapter();
  return adapter.copy(elements(what, 'dst', dst, 'uint8', bytes), elements(what, 'src', src, 'uint8', bytes), {
    stream: stream ?? adapter.device.createStream(),
    isStreamNamed: stream !== undefined,
    direction: DIRECTIONS.get(kind),
  });
}

/** As in ACL, it waits for no stream. */
export async function aclrtMemcpy(
  dst: Pointer,
  destMax: Count,
  src: Pointer,
  count: Count,
  kind: aclrtMemcpyKind,
): Promise<void> {
  await queueCopy('aclrtMemcpy', dst, destMax, src, count, kind, undefined);
}

export function aclrtMemcpyAsync(
  dst: Pointer,
  destMax: Count,
  src: Pointer,
  count: Count,
  kind: aclrtMemcpyKind,
  stream: aclrtStream | null,
): void {
  void queueCopy('aclrtMemcpyAsync', dst, destMax, src, count, kind, streamOf('aclrtMemcpyAsync', stream));
}

export function aclrtCreateStream(): aclrtStream {
  const stream = processAdapter().device.createStream();
  streams.add(stream);
  return stream;
}

export async function aclrtSynchronizeStream(stream: aclrtStream | null): Promise<void> {
  await streamOf('aclrtSynchronizeStream', stream).synchronize();
}

/** Waits for its work first. */
export async function aclrtDestroyStream(stream: aclrtStream): Promise<void> {
  const known = streamOf('aclrtDestroyStream', present('aclrtDestroyStream', 'stream', stream));
  streams.delete(known);
  destroyed.add(known);
  await known.synchronize();
}

export const aclrtCreateEvent = (): aclrtEvent => ({ recorded: undefined });

export function aclrtRecordEvent(event: aclrtEvent, stream: aclrtStream | null): void {
  present('aclrtRecordEvent', 'event', event).recorded = streamOf('aclrtRecordEvent', stream).record();
}

/** An event that was never recorded holds nothing up. */
export function aclrtStreamWaitEvent(stream: aclrtStream | null, event: aclrtEvent): void {
  const { recorded } = present('aclrtStreamWaitEvent', 'event', event);
  if (recorded) streamOf('aclrtStreamWaitEvent', stream).wait(recorded);
}

export async function aclrtSynchronizeEvent(event: aclrtEvent): Promise<void> {
  await present('aclrtSynchronizeEvent', 'event', event).recorded?.synchronize();
}

/** Milliseconds of wall time. */
export function aclrtEventElapsedTime(start: aclrtEvent, end: aclrtEvent): number {
  const [from, to] = [start, end].map((event) => present('aclrtEventElapsedTime', 'an event', event).recorded);
  if (!from || !to) throw badArgument('aclrtEventElapsedTime: an event has not been recorded');
  return to.elapsedMs(from);
}

export function aclrtResetEvent(event: aclrtEvent, _stream?: aclrtStream | null): void {
  present('aclrtResetEvent', 'event', event).recorded = undefined;
}

export function aclrtDestroyEvent(event: aclrtEvent): void {
  present('aclrtDestroyEvent', 'event', event).recorded = undefined;
}
