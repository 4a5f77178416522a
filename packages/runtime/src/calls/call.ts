// A call whose arguments have been checked. Making one has no effect on the communicator: only queueing it does.
import { checkOptions, type Deferred, type TypedArray } from '@hccl/base';
import { type Allocation, checkStream, deferredFor, HeldArray, type Stream } from '@hccl/device';
import type { HostComm } from '../host-comm.js';
import { type AnyOptions, NO_OPTIONS } from '../options.js';
import type { CachedSpec } from '../spec-cache.js';
import { timeoutArgument } from './arguments.js';
import type { ObjectTransfer } from './object-transfer.js';

export interface Call {
  comm: HostComm;
  cached: CachedSpec;
  send: TypedArray | undefined;
  recv: TypedArray | undefined;
  /** The allocations of `send` and `recv`, where they are device arrays. */
  allocations: readonly (Allocation | undefined)[];
  /** `send` and `recv` again, where they are plain arrays and not empty. The host stages those. */
  plainSend: HeldArray | undefined;
  plainRecv: HeldArray | undefined;
  stream: Stream;
  isStreamNamed: boolean;
  timeoutMs: number;
  tag: number;
  /** Set if it carries objects. */
  objects: ObjectTransfer | undefined;
  deferred: Deferred<unknown>;
}

const NO_ALLOCATIONS: Call['allocations'] = [];

/** The checks that every call begins with. */
export function checkCall(comm: HostComm, what: string, options: AnyOptions, known: ReadonlySet<string>): void {
  comm.checkOpen(what);
  if (options === NO_OPTIONS) return;
  checkOptions(options, known, what);
  checkStream(options.stream, what);
}

function heldIfPlain(array: TypedArray | undefined, allocation: Allocation | undefined): HeldArray | undefined {
  return array !== undefined && allocation === undefined && array.length > 0 ? new HeldArray(array) : undefined;
}

export function newCall(
  comm: HostComm,
  cached: CachedSpec,
  send: TypedArray | undefined,
  recv: TypedArray | undefined,
  options: AnyOptions,
  defaultStream: Stream = comm.stream,
): Call {
  const { kind } = cached.spec;
  const { arrays } = comm.device;
  const { stream, timeoutMs } = options;
  const isInPlace = recv === send;
  const sendAllocation = send && arrays.locate(send, kind);
  const recvAllocation = isInPlace ? sendAllocation : recv && arrays.locate(recv, kind);
  const plainSend = heldIfPlain(send, sendAllocation);
  return {
    comm,
    cached,
    send,
    recv,
    allocations: sendAllocation || recvAllocation ? [sendAllocation, recvAllocation] : NO_ALLOCATIONS,
    plainSend,
    plainRecv: isInPlace ? plainSend : heldIfPlain(recv, recvAllocation),
    stream: stream ?? defaultStream,
    isStreamNamed: stream !== undefined,
    timeoutMs: timeoutArgument(kind, timeoutMs) ?? comm.world.settings.execTimeoutMs,
    tag: options.tag ?? 0,
    objects: undefined,
    deferred: deferredFor<unknown>(stream !== undefined),
  };
}
