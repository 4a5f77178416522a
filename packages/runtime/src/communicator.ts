// The public object. Each method turns its arguments into a `Call`, and hands that to `Groups`, which queues it.
import { check, HcclError, range, rule } from '@hccl/base';
import type { Device, Stream, TypedArray } from '@hccl/device';
import type { Stats } from '@hccl/engine';
import type { Pattern } from '@hccl/schedule';
import type { Call } from './calls/call.js';
import { barrierCall, exchangeCall } from './calls/control.js';
import { evenCall } from './calls/even.js';
import { batchCalls, pointToPointCall } from './calls/point-to-point.js';
import { unevenCall } from './calls/uneven.js';
import type { Groups } from './groups/groups.js';
import type { HostComm } from './host-comm.js';
import type {
  AllToAllVOptions,
  AnyOptions,
  BatchItem,
  BlockOptions,
  CallOptions,
  ReduceOptions,
  RootOptions,
} from './options.js';
import { Shrinking } from './shrink.js';

const NONE: AnyOptions = Object.freeze({});
const COLOR = rule<number | null>('a whole number or null', (color) => color === null || Number.isSafeInteger(color));
const KEY = rule<number>('a number', Number.isFinite);

/**
 * A set of ranks that communicate. Every call returns a promise, and none throws. Leave a buffer alone until its
 * call has settled.
 */
export class Communicator {
  readonly rank: number;
  readonly size: number;
  /** This rank's position among the communicator's ranks in its server, and how many those are. */
  readonly localRank: number;
  readonly localSize: number;
  readonly worldRank: number;
  /** The world rank of each rank. */
  readonly worldRanks: readonly number[];
  readonly dilation: number;
  readonly device: Device;
  /** The stream of calls that name none. */
  readonly stream: Stream;
  private shrinking: Shrinking | undefined;
  private shrunk: Promise<Communicator> | undefined;

  /** @internal */
  constructor(
    /** @internal */ readonly state: HostComm,
    /** @internal */ readonly groups: Groups,
  ) {
    const { rank, size, topology, world } = state;
    const local = range(size).filter((each) => topology[each].server === topology[rank].server);
    this.rank = rank;
    this.size = size;
    this.localRank = local.indexOf(rank);
    this.localSize = local.length;
    this.worldRank = world.rank;
    this.worldRanks = Object.freeze([...state.worldRanks]);
    this.dilation = state.dilation;
    this.device = state.device;
    this.stream = state.stream;
  }

  allReduce(data: TypedArray, options?: ReduceOptions): Promise<void>;
  allReduce(send: TypedArray, recv: TypedArray | undefined, options?: ReduceOptions): Promise<void>;
  allReduce(send: TypedArray, second?: TypedArray | ReduceOptions, third?: ReduceOptions): Promise<void> {
    const hasRecv = ArrayBuffer.isView(second) || Array.isArray(second) || third !== undefined;
    if (hasRecv) return this.even('allReduce', send, (second ?? send) as TypedArray, third);
    return this.even('allReduce', send, send, second as ReduceOptions);
  }

  /** Off the root, `recv` is untouched and may be null. */
  reduce(send: TypedArray, recv: TypedArray | null, options?: ReduceOptions & RootOptions): Promise<void> {
    return this.even('reduce', send, recv, options);
  }

  broadcast(data: TypedArray, options?: RootOptions): Promise<void> {
    return this.even('broadcast', data, data, options);
  }

  /** `recv` is `size` times as long as `send`. */
  allGather(send: TypedArray, recv: TypedArray, options?: CallOptions): Promise<void> {
    return this.even('allGather', send, recv, options);
  }

  gather(send: TypedArray, recv: TypedArray | null, options?: RootOptions): Promise<void> {
    return this.even('gather', send, recv, options);
  }

  /** `send` is `size` times as long as `recv`. */
  reduceScatter(send: TypedArray, recv: TypedArray, options?: ReduceOptions): Promise<void> {
    return this.even('reduceScatter', send, recv, options);
  }

  scatter(send: TypedArray | null, recv: TypedArray, options?: RootOptions): Promise<void> {
    return this.even('scatter', send, recv, options);
  }

  allToAll(send: TypedArray, recv: TypedArray, options?: CallOptions): Promise<void> {
    return this.even('allToAll', send, recv, options);
  }

  allGatherV(send: TypedArray, recv: TypedArray, options: BlockOptions): Promise<void> {
    return this.issue(() => unevenCall(this.state, 'allGatherV', send, recv, options ?? NONE));
  }

  reduceScatterV(send: TypedArray, recv: TypedArray, options: BlockOptions & ReduceOptions): Promise<void> {
    return this.issue(() => unevenCall(this.state, 'reduceScatterV', send, recv, options ?? NONE));
  }

  allToAllV(send: TypedArray, recv: TypedArray, options: AllToAllVOptions): Promise<void> {
    return this.issue(() => unevenCall(this.state, 'allToAllV', send, recv, options ?? NONE));
  }

  barrier(options?: CallOptions): Promise<void> {
    return this.issue(() => barrierCall(this.state, options ?? NONE));
  }

  /** Sends and receives match in order for each pair. A send may wait for its receive. */
  send(data: TypedArray, peer: number, options?: CallOptions): Promise<void> {
    return this.issue(() => pointToPointCall(this.state, 'send', data, peer, options ?? NONE));
  }

  recv(data: TypedArray, peer: number, options?: CallOptions): Promise<void> {
    return this.issue(() => pointToPointCall(this.state, 'recv', data, peer, options ?? NONE));
  }

  /** The items never block each other. */
  batchSendRecv(items: readonly BatchItem[], options?: CallOptions): Promise<void> {
    let calls: Call[];
    try {
      calls = batchCalls(this.state, items, options ?? NONE);
    } catch (error) {
      return this.groups.refuse(error);
    }
    return this.groups.run(() => calls.forEach((call) => this.groups.issue(call)));
  }

  /** The calls made inside run as one unit, and small ones are fused. All ranks must group alike. */
  group(calls: () => unknown): Promise<void> {
    return this.groups.run(calls);
  }

  /** Called by the members only. Each one's new rank is its index in `ranks`. */
  async subComm(ranks: readonly number[]): Promise<Communicator> {
    const { state } = this;
    state.checkMembers(ranks);
    return new Communicator(state.createChild(state.nextName(`of ${ranks}`), ranks), this.groups);
  }

  /** Called by all. Ranks of one colour form a communicator, ordered by key and then by rank. */
  split(color: number, key?: number): Promise<Communicator>;
  split(color: number | null, key?: number): Promise<Communicator | null>;
  async split(color: number | null, key: number = this.rank): Promise<Communicator | null> {
    check('split: color', color, COLOR);
    check('split: key', key, KEY);
    const name = this.state.nextName('split');
    const rows = await this.exchange([color ?? NaN, key]);
    if (color === null) return null;
    const all = rows.map(([color, key], rank) => ({ rank, color, key }));
    const members = all.filter((each) => each.color === color).sort((a, b) => a.key - b.key);
    const ranks = members.map(({ rank }) => rank);
    return new Communicator(this.state.createChild(`${name} ${color}`, ranks), this.groups);
  }

  /** Called by the survivors of a failure. Gives a communicator of them, in their old order, on the same stream. */
  shrink(): Promise<Communicator> {
    this.shrinking ??= new Shrinking(this.state);
    this.shrunk ??= this.shrinking.result.then((state) => new Communicator(state, this.groups));
    return this.shrunk;
  }

  async stats(): Promise<Stats> {
    const { state } = this;
    state.checkOpen('stats');
    return state.engine.ask.stats(state.handle);
  }

  /** Finishes queued work and flushes the links. It reaches sub-communicators, but not one made by `shrink`. */
  destroy(): Promise<void> {
    return this.state.destroy();
  }

  /** Fails queued work here and on the peers, and needs none of them to answer. */
  async abort(): Promise<void> {
    await Promise.all([this.shrinking?.unconfirmed?.abort(), this.state.abort()]);
  }

  /** @internal Gives every rank's numbers, as control traffic: neither paced nor counted. */
  async exchange(own: readonly number[]): Promise<number[][]> {
    const all = new Float64Array(own.length * this.size);
    await this.groups.issue(exchangeCall(this.state, Float64Array.from(own), all));
    return range(this.size).map((rank) => [...all.subarray(rank * own.length, (rank + 1) * own.length)]);
  }

  private even(
    kind: Pattern,
    send: TypedArray | null,
    recv: TypedArray | null,
    options: AnyOptions | undefined,
  ): Promise<void> {
    return this.issue(() => evenCall(this.state, kind, send, recv, options ?? NONE));
  }

  private issue(makeCall: () => Call): Promise<void> {
    let call: Call;
    try {
      call = makeCall();
    } catch (error) {
      // A stack holds ten frames, and ours would crowd out the caller's.
      if (error instanceof HcclError && !error.fatal) Error.captureStackTrace(error, this.issue);
      return this.groups.refuse(error);
    }
    return this.groups.issue(call);
  }
}
