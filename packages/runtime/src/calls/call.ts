// A call whose arguments have been checked. Making one has no effect on the communicator: only queueing it does.
import { checkOptions, type Deferred, type TypedArray } from '@hccl/base';
import { type Allocation, checkStream, deferredFor, HeldArray, type Stream } from '@hccl/device';
import type { HostComm } from '../host-comm.js';
import type { AnyOptions } from '../options.js';
import type { CachedSpec } from '../spec-cache.js';
import { timeoutArgument } from './arguments.js';
import type { ObjectTransfer } from './object-transfer.js';

export interface Call {
  comm: HostComm;
  cached: CachedSpec;
  send: TypedArray | undefined;
  recv: TypedArray | undefined;
  /** The allocations of `send` and `recv`; undefined for a plain array. */
  allocations: [Allocation | undefined, Allocation | undefined];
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

/** The checks that every call begins with. */
export function checkCall(comm: HostComm, what: string, options: AnyOptions, known: ReadonlySet<string>): void {
  comm.checkOpen(what);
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
  const sendAllocation = send && arrays.locate(send, kind);
  const recvAllocation = recv === send ? sendAllocation : recv && arrays.locate(recv, kind);
  return {
    comm,
    cached,
    send,
    recv,
    allocations: [sendAllocation, recvAllocation],
    plainSend: heldIfPlain(send, sendAllocation),
    plainRecv: heldIfPlain(recv, recvAllocation),
    stream: options.stream ?? defaultStream,
    isStreamNamed: options.stream !== undefined,
    timeoutMs: timeoutArgument(kind, options.timeoutMs) ?? comm.world.settings.execTimeoutMs,
    tag: options.tag ?? 0,
    objects: undefined,
    deferred: deferredFor<unknown>(options.stream !== undefined),
  };
}
