// The host's side of a communicator: the state behind the public object. `DeviceComm` is the device thread's side.
import type { Settings } from '@hccl/settings';
import {
  badArgument,
  check,
  fromRecord,
  getOrInsert,
  ignore,
  LIST,
  rankBelow,
  show,
  type ErrorRecord,
  type HcclError,
  type Events,
} from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import {
  type CallSpec,
  type CommService,
  type Device,
  Mark,
  type Overrides,
  type Remote,
  type Stream,
} from '@hccl/device';
import type { Fabric } from '@hccl/fabric';
import type { Catalog } from '@hccl/schedule';
import { SkippedCalls } from './calls/skipped-calls.js';
import type { SpoiltArrays } from './calls/spoilt-arrays.js';
import type { HostEvents } from './host-events.js';
import { SpecCache } from './spec-cache.js';

/** What all communicators of one process share. */
export interface HostContext {
  readonly device: Device;
  readonly engine: Remote<CommService>;
  /** The open ones by handle, oldest first. */
  readonly comms: Map<number, HostComm>;
  readonly events: Events<HostEvents>;
  readonly spoilt: SpoiltArrays;
  /** A number by which both threads can know a communicator or a spec. */
  newHandle(): number;
}

/** What all communicators of one `init` share. */
export interface World {
  host: HostContext;
  rank: number;
  topology: Topology;
  serverIds: string[];
  settings: Settings;
  fabric: Fabric;
  catalog: Catalog;
}

/** Given the sizes of a group's all-reduces, the indexes of those that must end a bundle. */
export type SplitStrategy = (bytes: number[]) => number[];

/** A program may use a new tag for every message, so the streams of those that are done must go. */
const MAX_IDLE_STREAMS = 1024;

export class HostComm {
  readonly device: Device;
  readonly engine: Remote<CommService>;
  readonly rank: number;
  readonly size: number;
  readonly topology: Topology;
  readonly dilation: number;
  readonly specs: SpecCache;
  readonly skipped: SkippedCalls;
  /** The first cause. */
  failure: HcclError | undefined;
  /** Set by `destroy` and `abort`. */
  closing: Promise<void> | undefined;
  hasGrown = false;
  splitStrategy: SplitStrategy | undefined;
  private readonly children = new Set<HostComm>();
  private pendingCalls = 0;
  private readonly onNoCalls: (() => void)[] = [];
  private readonly peerStreams = new Map<string, Stream>();
  private peerStreamLimit = MAX_IDLE_STREAMS;
  /** How often each sub-communicator has been asked for, so that asking again gives a new one. */
  private readonly timesMade = new Map<string, number>();

  constructor(
    readonly world: World,
    readonly handle: number,
    readonly worldRanks: readonly number[],
    readonly stream: Stream,
    /** The same on all members, and another for each communicator that they share. */
    readonly name: string = 'world',
    private readonly parent?: HostComm,
    /** Whether it holds all ranks that the job has left, as a sub-communicator and what is shrunk from one do not. */
    readonly isWorld: boolean = parent === undefined,
  ) {
    const { host, fabric, settings } = world;
    this.device = host.device;
    this.engine = host.engine;
    this.rank = worldRanks.indexOf(world.rank);
    this.size = worldRanks.length;
    this.topology = worldRanks.map((rank) => world.topology[rank]);
    this.dilation = dilationOn(fabric, settings);
    this.specs = new SpecCache(this.defineSpec.bind(this));
    this.skipped = new SkippedCalls(host.device.bridge.missing);
    parent?.children.add(this);
    host.comms.set(handle, this);
    this.updateDeviceDefaults();
  }

  checkOpen(what: string): void {
    if (!this.closing) return;
    const cause = this.hasGrown ? ' by grow; use the one that grow gave' : '';
    throw this.failure ?? badArgument(`${what}: the communicator was destroyed${cause}`);
  }

  fail(record: ErrorRecord): void {
    this.failure ??= fromRecord(record);
  }

  /** For one of its calls. All that a fatal error rejects share the first cause. */
  errorFor(record: ErrorRecord): HcclError {
    if (!record.fatal) return fromRecord(record);
    this.fail(record);
    return this.failure!;
  }

  /** The program has shown that it knows of any failure. Resolves once the calls that have failed are out of the way. */
  async putFailureBehind(): Promise<void> {
    for (const comm of this.family().filter(({ failure }) => failure)) {
      await comm.callsEnded();
      this.device.bridge.missing.onSeen(comm.failure);
    }
  }

  /** The stream for sends to, or receives from, one peer with one tag, when the user names none. */
  peerStream(direction: 'send' | 'recv', peer: number, tag: number): Stream {
    return getOrInsert(this.peerStreams, `${direction} ${peer} ${tag}`, () => this.device.createStream());
  }

  onCallQueued(): void {
    this.pendingCalls++;
  }

  onCallEnded(): void {
    if (this.peerStreams.size > this.peerStreamLimit) this.forgetIdleStreams();
    if (--this.pendingCalls > 0) return;
    while (this.onNoCalls.length > 0) this.onNoCalls.shift()!();
  }

  /** A name for the next sub-communicator of some kind. It is the same on all ranks that ask for that kind. */
  nextName(kind: string): string {
    const count = (this.timesMade.get(kind) ?? 0) + 1;
    this.timesMade.set(kind, count);
    return `${kind} #${count}`;
  }

  checkMembers(ranks: readonly number[]): void {
    check('subComm: ranks', ranks, LIST);
    for (let i = 0; i < ranks.length; i++) check(`subComm: ranks[${i}]`, ranks[i], rankBelow(this.size));
    if (new Set(ranks).size < ranks.length) throw badArgument(`subComm: ${show(ranks)} names a rank twice`);
    if (!ranks.includes(this.rank))
      throw badArgument(`subComm: only members call it, and rank ${this.rank} is not in ${show(ranks)}`);
  }

  /** Makes a sub-communicator, with no word to any peer. `name` must come from `nextName`. */
  createChild(name: string, ranks: readonly number[], overrides: Overrides = {}): HostComm {
    this.checkOpen('subComm');
    if (this.failure) throw this.failure;
    const world = { ...this.world, settings: { ...this.world.settings, ...overrides } };
    const worldRanks = ranks.map((rank) => this.worldRanks[rank]);
    const child = new HostComm(
      world,
      world.host.newHandle(),
      worldRanks,
      this.device.createStream(),
      `${this.name}, ${name}`,
      this,
    );
    this.engine.tell.subComm(child.handle, this.handle, name, worldRanks, overrides);
    return child;
  }

  /** For the communicator that `shrink` or `grow` has made of this one on the device thread. */
  successor(handle: number, worldRanks: readonly number[], name: string): HostComm {
    const next = new HostComm(this.world, handle, worldRanks, this.stream, name, undefined, this.isWorld);
    next.splitStrategy = this.splitStrategy;
    return next;
  }

  /** Resolves once all that is queued on it, and on its sub-communicators, has ended. */
  async workEnded(): Promise<void> {
    await Promise.all(this.family().map((comm) => comm.callsEnded()));
  }

  destroy(): Promise<void> {
    this.closing ??= this.finishAndClose();
    return this.closing;
  }

  /** Also cuts short a `destroy` that is under way. */
  async abort(): Promise<void> {
    const { rank, host } = this.world;
    if (!host.comms.has(this.handle)) return;
    const family = this.family();
    const aborted = this.closeOnDevice('abort');
    for (const comm of family) {
      comm.fail(remoteFailure(rank, `rank ${rank} aborted the communicator`));
      comm.closing ??= aborted;
    }
    await Promise.all([aborted, this.putFailureBehind()]);
    for (const comm of family) comm.retire();
  }

  private forgetIdleStreams(): void {
    for (const [key, { pending }] of this.peerStreams) if (pending === 0) this.peerStreams.delete(key);
    this.peerStreamLimit = this.peerStreams.size + MAX_IDLE_STREAMS;
  }

  private defineSpec(spec: CallSpec, replaces: number): number {
    const { host } = this.world;
    const id = host.newHandle();
    this.device.bridge.postAhead({ type: 'define', id, comm: this.handle, spec, replaces });
    host.events.specDefined?.(id, this.name, this.worldRanks, spec);
    return id;
  }

  private async finishAndClose(): Promise<void> {
    const children = [...this.children];
    await Promise.all([this.streamEnded(), this.callsEnded(), ...children.map((child) => child.destroy())]);
    await this.closeOnDevice('destroy');
    this.retire();
  }

  /** Waits for the kernels and copies on its stream. Their errors have gone to their own promises. */
  private async streamEnded(): Promise<void> {
    if (!this.failure && this.stream.pending > 0)
      await new Mark().submit(this.stream, { type: 'mark' }).reached.catch(ignore);
  }

  private async callsEnded(): Promise<void> {
    if (this.pendingCalls > 0) await new Promise<void>((resolve) => this.onNoCalls.push(resolve));
  }

  private async closeOnDevice(how: 'destroy' | 'abort'): Promise<void> {
    try {
      await this.engine.ask[how](this.handle);
    } catch (error) {
      // After a crash of the device thread, nothing is left there to close.
      if (!this.device.bridge.hasCrashed) throw error;
    }
  }

  private family(): HostComm[] {
    return [this, ...[...this.children].flatMap((child) => child.family())];
  }

  private retire(): void {
    this.world.host.comms.delete(this.handle);
    this.parent?.children.delete(this);
    this.specs.clear();
    this.updateDeviceDefaults();
  }

  /** The device follows the oldest open communicator. When none is left, it keeps the last one's stream and pace. */
  private updateDeviceDefaults(): void {
    const [oldest] = this.world.host.comms.values();
    if (!oldest) return;
    const { stream, world, dilation } = oldest;
    this.device.defaults = { stream, hostLink: world.fabric.hostLink, dilation };
  }
}

/** A fabric that is not paced has no time to dilate. */
export const dilationOn = (fabric: Fabric, settings: Settings): number => (fabric.paced ? settings.dilation : 1);

/** A failure of the whole communicator that this rank has caused. */
export const remoteFailure = (rank: number, message: string): ErrorRecord => ({
  code: 'HCCL_E_REMOTE',
  message,
  ranks: [rank],
  fatal: true,
});
