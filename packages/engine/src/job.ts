import { availableParallelism } from 'node:os';
import { Bag, HcclError, type Log, nameRanks, obtain, range } from '@hccl/base';
import { seatRanks, type Settings, type Topology } from '@hccl/cluster';
import { type Caller, crowdedWriteBytes, type DialError, type LinkHost } from '@hccl/link';
import type { Catalog } from '@hccl/schedule';
import type { CallContext } from './calls/call.js';
import { Comm } from './comms/comm.js';
import { Epoch } from './comms/epoch.js';
import { Health } from './health/health.js';
import type { ActiveCall, CallState, EngineView, LinkState } from './health/view.js';
import type { Processor } from './loop/event-loop.js';
import { neighboursOf } from './membership/failure-detector.js';
import { type Fault, remoteFault } from './membership/fault.js';
import type { CallId, StartedCalls } from './membership/messages.js';
import { Peers } from './membership/peers.js';
import { type Joined, type Roster, shortageError } from './rendezvous/join.js';
import { drainLimitMs, type JoinConfig } from './spec.js';
import { Tracer } from './tracer.js';

const REMEMBERED_FAULTS = 1024;
const CAUSE_MS = 600;

export interface Surroundings {
  processor: Processor;
  linkHost: LinkHost;
  hostIsIdle(): Promise<boolean>;
}

/** One `init` on the device thread: the communicators that come from it, their links, and their health. */
export class Job implements Joined, EngineView, CallContext {
  readonly rank: number;
  readonly topology: Topology;
  readonly processor: Processor;
  readonly health: Health;
  readonly tracer: Tracer | undefined;
  readonly running = new Bag<ActiveCall>();
  readonly polls: boolean;
  readonly oneMachine: boolean;
  readonly comms = new Map<number, Comm>();
  progress = 0;
  private readonly writeBytes: number;
  private readonly epochs = new Map<number, Epoch>();
  /** For each communicator that is closed, how many calls each of its channels had. */
  private readonly closed = new Map<number, Map<string, number>>();
  /** They also hold for communicators that are made later. */
  private readonly faults: Fault[] = [];
  private release: (() => void) | undefined;

  constructor(
    private readonly surroundings: Surroundings,
    config: JoinConfig,
    private readonly catalog: Catalog,
    { session, addresses, hostnames }: Roster,
    readonly log: Log,
  ) {
    const { rank, settings, traceDirectory } = config;
    this.rank = rank;
    this.topology = config.topology ?? seatRanks(hostnames.map((server) => ({ server })));
    this.processor = surroundings.processor;
    this.health = new Health(
      new Peers(rank, addresses, settings.token, session),
      this,
      settings.heartbeatTimeoutMs,
      log,
    );
    this.tracer =
      traceDirectory === undefined ? undefined : new Tracer(traceDirectory, rank, () => this.health.clocks.offset(0));
    const localRanks = hostnames.filter((name) => name === hostnames[rank]).length;
    const share = availableParallelism() / localRanks;
    this.polls = share >= 1;
    this.oneMachine = localRanks === hostnames.length;
    this.writeBytes = this.oneMachine && !this.polls ? crowdedWriteBytes() : Infinity;
    this.processor.pool.cores = Math.max(1, Math.floor(share));
  }

  get active(): ActiveCall[] {
    return this.running.values();
  }

  get working(): boolean {
    return this.processor.graph.working > 0;
  }

  get communicators(): number {
    return this.comms.size;
  }

  async connectNeighbours(): Promise<void> {
    const { peers, clocks } = this.health;
    const connect = (rank: number): Promise<void> =>
      peers.connect(rank).catch(async (error: DialError) => {
        if (error.kind === 'local') throw shortageError(this.rank, error.message);
        // If that rank has died or failed, the root is about to say so.
        await new Promise((resolve) => setTimeout(resolve, CAUSE_MS));
        throw new HcclError('HCCL_E_REMOTE', peers.describeDial(rank, error), {
          ranks: [this.rank, rank].sort((a, b) => a - b),
          fatal: true,
          diagnostic: 'EI0006',
        });
      });
    await Promise.all(neighboursOf(this.rank, range(this.topology.length), 1).map(connect));
    if (this.tracer) await clocks.sync(0);
  }

  start(release: () => void): void {
    this.release = release;
    this.health.start();
  }

  onCaller(caller: Caller): void {
    const { hello } = caller;
    const { peers } = this.health;
    if (!peers.knows(hello) || hello.purpose === 'join') caller.turnAway('stranger', 'it is a rank of another job');
    else if (hello.purpose !== 'data') peers.accept(caller);
    else if (this.closed.has(hello.epoch)) caller.turnAway('taken', 'it has destroyed that communicator');
    else this.epoch(hello.epoch).accept(caller);
  }

  /** With no parent, it begins an epoch. */
  open(handle: number, id: number, members: number[], settings: Settings, parent?: Comm): Comm {
    const comm = new Comm(
      handle,
      id,
      parent,
      members,
      parent?.epoch ?? this.epoch(id),
      this,
      settings,
      this.catalog,
      this.processor.kernels,
    );
    this.comms.set(id, comm);
    if (!parent) this.health.monitor.watchAmong(members);
    for (const fault of this.faults) this.strike(comm, fault);
    return comm;
  }

  /** Closes a communicator that has no calls left, and the job with its last one. */
  async destroy(comm: Comm): Promise<void> {
    // Even after a failure, sub-communicators without the rank at fault may have data on its way.
    const limitMs = comm.failure ? 500 : drainLimitMs(comm.settings);
    if (comm.lineage.length === 1) await comm.epoch.drain(limitMs);
    this.forget(comm);
  }

  abort(comm: Comm): void {
    if (!this.comms.has(comm.id)) return;
    const fault = remoteFault([this.rank], `rank ${this.rank} aborted the communicator`, { within: [comm.id] });
    this.health.raise(fault);
    for (const each of [...this.comms.values()].reverse()) if (each.lineage.includes(comm.id)) this.forget(each);
  }

  /** This thread is about to end, so peers must hear the cause now, or they would take the process for killed. */
  reportCrash(cause: string): void {
    const message = `the device thread of rank ${this.rank} crashed: ${cause}`;
    this.health.raise(remoteFault([this.rank], message, { code: 'HCCL_E_INTERNAL', gone: 'dead' }));
  }

  close(): void {
    this.health.close();
    for (const epoch of this.epochs.values()) epoch.destroy();
    this.epochs.clear();
    this.tracer?.flush();
    this.release?.();
    this.release = undefined;
  }

  /** Drops everything to a rank from now on. */
  cut(rank: number): void {
    this.health.peers.muted.add(rank);
    for (const epoch of this.epochs.values()) epoch.linkTo(rank).muted = true;
  }

  onFault(fault: Fault): void {
    if (this.faults.push(fault) > REMEMBERED_FAULTS) this.faults.shift();
    for (const comm of this.comms.values()) this.strike(comm, fault);
    this.processor.turn();
  }

  stateOf({ comm: id, pair, seq }: CallId): CallState {
    const channels = this.comms.get(id)?.channelsOf(pair) ?? [];
    const calls = channels.map((channel) => channel.find(seq));
    const issued = this.closed.get(id);
    return {
      signature: calls[0]?.signature,
      digest: calls[0]?.digest,
      started: channels.length > 0 && channels.every((channel, i) => calls[i]?.started ?? seq <= channel.issued),
      closed: issued !== undefined && seq > (issued.get(String(pair)) ?? 0),
    };
  }

  startedCalls(): StartedCalls[] {
    return [...this.comms.values()].flatMap(({ id, channels }) =>
      channels.map(({ pair, started }) => ({ comm: id, pair, runs: started })),
    );
  }

  hostIsIdle(): Promise<boolean> {
    return this.surroundings.hostIsIdle();
  }

  probeLink(rank: number, epoch: number): LinkState {
    const link = this.epoch(epoch).linkFrom(rank);
    link.ping();
    return { bytesRead: link.bytesRead, dialling: link.state === 'dialling' };
  }

  dial(rank: number, epoch: number): void {
    if (!this.closed.has(epoch)) this.epoch(epoch).linkFrom(rank);
  }

  epochsWith(rank: number): number[] {
    return [...this.comms.values()]
      .filter((comm) => comm.lineage.length === 1 && comm.members.includes(rank))
      .map((comm) => comm.id);
  }

  needs(rank: number, epoch: number): boolean {
    return [...this.comms.values()].some(
      (comm) => comm.epoch.id === epoch && !comm.failure && comm.members.includes(rank),
    );
  }

  isClosed(comm: number): boolean {
    return this.closed.has(comm);
  }

  private epoch(id: number): Epoch {
    return obtain(
      this.epochs,
      id,
      () => new Epoch(id, this.surroundings.linkHost, this.health, this.processor.agenda, this.writeBytes),
    );
  }

  private strike(comm: Comm, fault: Fault): void {
    if (!comm.isHitBy(fault)) return;
    for (const rank of fault.excludes) comm.excluded.add(rank);
    if (comm.failure) return;
    const lines = comm.lastCalls();
    const record =
      lines.length > 0 ? `\n  last calls of rank ${this.rank}:${lines.map((line) => `\n    ${line}`).join('')}` : '';
    comm.failure = {
      code: fault.code,
      diagnostic: fault.diagnostic ?? undefined,
      message: fault.message + record,
      ranks: fault.ranks,
      fatal: true,
    };
    this.log('info', `the communicator of ${nameRanks(comm.members)} has failed: ${fault.message}`);
    this.tracer?.flush();
    this.processor.emit('fault', comm.handle, comm.failure);
    for (const channel of comm.channels) for (const call of channel.pending.values()) call.cancel();
    comm.closeFlows();
  }

  private forget(comm: Comm): void {
    if (!this.comms.delete(comm.id)) return;
    this.closed.set(comm.id, new Map(comm.channels.map((channel) => [String(channel.pair), channel.issued])));
    this.health.elections.cancel(
      comm.id,
      new HcclError('HCCL_E_REMOTE', `rank ${this.rank} left during shrink`, { ranks: [this.rank], fatal: true }),
    );
    comm.closeFlows();
    if (comm.lineage.length > 1) return;
    comm.epoch.destroy();
    this.epochs.delete(comm.id);
    if (this.comms.size === 0) this.close();
  }
}
