import { badArgument, HcclError, range, show } from '@hccl/base';
import type { Device, Stream, TypedArray } from '@hccl/device';
import type { Overrides, Stats } from '@hccl/engine';
import type { Pattern } from '@hccl/schedule';
import { rankArgument } from './arguments.js';
import { endGroup, issue, refuse, runGroup, startGroup } from './group.js';
import { Member, newHandle } from './member.js';
import type {
  AllToAllVOptions,
  AnyOptions,
  BatchItem,
  BlockOptions,
  CallOptions,
  ReduceOptions,
  RootOptions,
} from './options.js';
import {
  barrierRequest,
  batchRequests,
  evenRequest,
  type Request,
  splitRequest,
  transferRequest,
  unevenRequest,
} from './requests.js';

const NONE: AnyOptions = Object.freeze({});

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
  /** How often each sub-communicator has been asked for, so that asking again gives a new one. */
  private readonly made = new Map<string, number>();
  private shrinking: Promise<Communicator> | undefined;
  /** The result of a shrink, until all its ranks have confirmed it. */
  private unconfirmed: Member | undefined;

  /** @internal */
  constructor(/** @internal */ readonly member: Member) {
    const { rank, topology, world } = member;
    const local = range(member.size).filter((each) => topology[each].server === topology[rank].server);
    this.rank = rank;
    this.size = member.size;
    this.localRank = local.indexOf(rank);
    this.localSize = local.length;
    this.worldRank = world.rank;
    this.worldRanks = Object.freeze([...member.worldRanks]);
    this.dilation = member.dilation;
    this.device = world.device;
    this.stream = member.stream;
  }

  allReduce(data: TypedArray, options?: ReduceOptions): Promise<void>;
  allReduce(send: TypedArray, recv: TypedArray | undefined, options?: ReduceOptions): Promise<void>;
  allReduce(send: TypedArray, second?: TypedArray | ReduceOptions, third?: ReduceOptions): Promise<void> {
    const isRecv = ArrayBuffer.isView(second) || Array.isArray(second) || third !== undefined;
    return this.even(
      'allReduce',
      send,
      isRecv ? ((second ?? send) as TypedArray) : send,
      isRecv ? third : (second as ReduceOptions),
    );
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
    return call(() => unevenRequest(this.member, 'allGatherV', send, recv, options ?? NONE));
  }

  reduceScatterV(send: TypedArray, recv: TypedArray, options: BlockOptions & ReduceOptions): Promise<void> {
    return call(() => unevenRequest(this.member, 'reduceScatterV', send, recv, options ?? NONE));
  }

  allToAllV(send: TypedArray, recv: TypedArray, options: AllToAllVOptions): Promise<void> {
    return call(() => unevenRequest(this.member, 'allToAllV', send, recv, options ?? NONE));
  }

  barrier(options?: CallOptions): Promise<void> {
    return call(() => barrierRequest(this.member, options ?? NONE));
  }

  /** Sends and receives match in order for each pair. A send may wait for its receive. */
  send(data: TypedArray, peer: number, options?: CallOptions): Promise<void> {
    return call(() => transferRequest(this.member, 'send', data, peer, options ?? NONE));
  }

  recv(data: TypedArray, peer: number, options?: CallOptions): Promise<void> {
    return call(() => transferRequest(this.member, 'recv', data, peer, options ?? NONE));
  }

  /** The items never block each other. */
  batchSendRecv(items: readonly BatchItem[], options?: CallOptions): Promise<void> {
    let requests: Request[];
    try {
      requests = batchRequests(this.member, items, options ?? NONE);
    } catch (error) {
      return refuse(error);
    }
    startGroup();
    for (const request of requests) void issue(request);
    return endGroup();
  }

  /** The calls made inside run as one unit, and small ones are fused. All ranks must group alike. */
  group(calls: () => unknown): Promise<void> {
    return runGroup(calls);
  }

  /** Called by the members only. Each one's new rank is its index in `ranks`. */
  async subComm(ranks: readonly number[]): Promise<Communicator> {
    this.checkMembers(ranks);
    return this.child(this.nameFor(`of ${ranks}`), ranks);
  }

  /** Called by all. Ranks of one colour form a communicator, ordered by key and then by rank. */
  split(color: number, key?: number): Promise<Communicator>;
  split(color: number | null, key?: number): Promise<Communicator | null>;
  async split(color: number | null, key: number = this.rank): Promise<Communicator | null> {
    if (color !== null && !Number.isSafeInteger(color))
      throw badArgument(`split: color is ${show(color)}, but must be a whole number or null`);
    if (!Number.isFinite(key)) throw badArgument(`split: key is ${show(key)}, but must be a number`);
    const name = this.nameFor('split');
    const all = await this.exchange([color ?? NaN, key]);
    const ranks = range(this.size).filter((rank) => all[rank][0] === color);
    return color === null
      ? null
      : this.child(
          `${name} ${color}`,
          ranks.sort((a, b) => all[a][1] - all[b][1]),
        );
  }

  /** Called by the survivors of a failure. Gives a communicator of them, in their old order, on the same stream. */
  shrink(): Promise<Communicator> {
    return (this.shrinking ??= this.agreeOnSurvivors());
  }

  async stats(): Promise<Stats> {
    this.member.checkOpen('stats');
    return this.device.queue.request('stats', this.member.handle);
  }

  /** Finishes queued work and flushes the links. It reaches sub-communicators, but not one made by `shrink`. */
  destroy(): Promise<void> {
    return this.member.destroy();
  }

  /** Fails queued work here and on the peers, and needs none of them to answer. */
  async abort(): Promise<void> {
    await Promise.all([this.unconfirmed?.abort(), this.member.abort()]);
  }

  /** @internal Gives every rank's numbers, as control traffic: neither paced nor counted. */
  async exchange(own: readonly number[]): Promise<number[][]> {
    const all = new Float64Array(own.length * this.size);
    await issue(splitRequest(this.member, Float64Array.from(own), all));
    return this.worldRanks.map((_, rank) => [...all.subarray(rank * own.length, (rank + 1) * own.length)]);
  }

  /** @internal */
  checkMembers(ranks: readonly number[]): void {
    if (!Array.isArray(ranks)) throw badArgument(`subComm: ranks is ${show(ranks)}, not a list`);
    for (let i = 0; i < ranks.length; i++) rankArgument('subComm', `ranks[${i}]`, ranks[i], this.size);
    if (new Set(ranks).size < ranks.length) throw badArgument(`subComm: ${show(ranks)} names a rank twice`);
    if (!ranks.includes(this.rank))
      throw badArgument(`subComm: only members call it, and rank ${this.rank} is not in ${show(ranks)}`);
  }

  /** @internal `name` must be the same on all members, and not used twice. */
  child(name: string, ranks: readonly number[], overrides: Overrides = {}): Communicator {
    const { member, device } = this;
    member.checkOpen('subComm');
    if (member.failure) throw member.failure;
    const child = new Member(
      { ...member.world, settings: { ...member.world.settings, ...overrides } },
      newHandle(),
      ranks.map((rank) => member.worldRanks[rank]),
      device.createStream(),
      member,
    );
    device.queue.tell('subComm', child.handle, member.handle, name, child.worldRanks, overrides);
    return new Communicator(child);
  }

  /** @internal */
  nameFor(kind: string): string {
    const count = (this.made.get(kind) ?? 0) + 1;
    this.made.set(kind, count);
    return `${kind} #${count}`;
  }

  private even(
    kind: Pattern,
    send: TypedArray | null,
    recv: TypedArray | null,
    options: AnyOptions | undefined,
  ): Promise<void> {
    return call(() => evenRequest(this.member, kind, send, recv, options ?? NONE));
  }

  /** Goes round again if another rank is lost before the new communicator's first barrier. */
  private async agreeOnSurvivors(): Promise<Communicator> {
    const { world, worldRanks } = this.member;
    this.member.checkOpen('shrink');
    for (let from = this.member; ; from = this.unconfirmed!) {
      const handle = newHandle();
      try {
        const survivors = await this.device.queue.request<number[]>('shrink', handle, from.handle, worldRanks);
        this.unconfirmed = new Member(world, handle, survivors, this.stream);
        this.unconfirmed.bundleEnds = this.member.bundleEnds;
      } finally {
        if (from !== this.member) await from.destroy();
      }
      const next = new Communicator(this.unconfirmed);
      try {
        await next.barrier({ timeoutMs: world.settings.connectTimeoutMs, stream: this.device.createStream() });
        this.unconfirmed = undefined;
        return next;
      } catch (error) {
        if (!(error instanceof HcclError && error.fatal) || this.unconfirmed!.closing) throw error;
      }
    }
  }
}

function call(build: () => Request): Promise<void> {
  let request: Request;
  try {
    request = build();
  } catch (error) {
    return refuse(error);
  }
  return issue(request);
}
