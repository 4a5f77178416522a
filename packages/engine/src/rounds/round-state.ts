// What a round shares with its sends and receives: where its memory lies, how it is paced, and how far it has got.
import { DOUBLE_ZERO, getOrInsert } from '@hccl/base';
import type { Reducer } from '@hccl/device';
import type { Network } from '@hccl/fabric';
import type { Envelope } from '@hccl/link';
import type { RoundTerms } from '@hccl/planner';
import { SIGNAL_STEP, type Place, type PlanRun, type Task } from '@hccl/schedule';
import type { CommLinks, CommPeer, RoundCosts } from '../links/comm-links.js';
import { Throttles } from '../links/throttles.js';
import type { Tickets } from '../links/tickets.js';
import type { WatchedJob } from '../loop/engine-events.js';
import type { EventLoop } from '../loop/event-loop.js';
import type { ThreadMemory } from '../loop/thread-memory.js';
import type { PeerClocks } from '../membership/peer-clocks.js';

/** As a deadline: the task is not paced, and was done when it was done. */
export const UNPACED = 0;

/** What is the same for all rounds of one spec. */
export interface RoundSetup {
  readonly loop: EventLoop;
  readonly memory: ThreadMemory;
  readonly peerClocks: PeerClocks;
  readonly job: WatchedJob;
  readonly links: CommLinks;
  readonly tickets: Tickets;
  readonly throttles: Throttles;
  readonly channel: number;
  readonly digest: number;
  readonly reducer: Reducer;
}

/** Hears what becomes of a round. */
export interface RoundOwner {
  /** As in a frame's header. Every rank hears from every other in a round, so by its end all have the same. */
  refusedBy: number;
  /** The highest region that any of its rounds has written. The receive buffer's come last. */
  lastRegionWritten: number;
  /** `time` is when it should have ended, if it was paced, and else the clock's. */
  onRoundEnded(time: number): void;
  onMismatch(): void;
  onBadFrame(worldRank: number, problem: string): void;
}

/** What differs each time that a plan runs. */
export interface RoundInputs {
  seq: number;
  /** Its number in its call. */
  round: number;
  /** The address of each of the plan's regions. That of the scratch memory is left to the round. */
  regions: number[];
  startAt: number;
  /** Undefined for control traffic, which is neither paced nor counted. */
  terms: RoundTerms | undefined;
  /** 0 if it is not paced. */
  dilation: number;
}

export class RoundState implements Envelope {
  readonly channel: number;
  readonly digest: number;
  owner!: RoundOwner;
  seq = 0;
  round = 0;
  regions: number[] = [];
  startAt = DOUBLE_ZERO;
  isPayload = false;
  dilation = DOUBLE_ZERO;
  isCancelled = false;
  /** Set if it is paced. */
  costs!: RoundCosts;
  /** How many chunks wait in a port for their time, and whether any has been through one. */
  inPorts = 0;
  usedPorts = false;
  /** Grows whenever a chunk begins to arrive, or is done. */
  progress = 0;
  /** By how much the latest chunk missed its deadline. */
  lateMs = DOUBLE_ZERO;
  private readonly costsByNetwork = new Map<Network, RoundCosts>();

  constructor(
    readonly setup: RoundSetup,
    readonly run: PlanRun,
  ) {
    this.channel = setup.channel;
    this.digest = setup.digest;
  }

  reset(owner: RoundOwner, inputs: RoundInputs): void {
    const { terms, dilation } = inputs;
    this.owner = owner;
    this.seq = inputs.seq;
    this.round = inputs.round;
    this.regions = inputs.regions;
    this.startAt = inputs.startAt;
    this.isPayload = terms !== undefined;
    this.dilation = dilation;
    this.usedPorts = false;
    this.progress = 0;
    this.lateMs = 0;
    this.run.reset(inputs.startAt + (terms?.callMs ?? 0) * dilation);
    if (terms && dilation > 0) this.useCostsOn(this.setup.throttles.appliedTo(terms.network));
  }

  addressOf(place: Place): number {
    return this.regions[place.region] + place.offset;
  }

  willWrite({ to }: Task): void {
    if (to.region > this.owner.lastRegionWritten) this.owner.lastRegionWritten = to.region;
  }

  /** A rank's chunks to itself cross no link. */
  isPacedWith(peer: CommPeer): boolean {
    return this.dilation > 0 && peer.distanceTo !== 0;
  }

  /** The time, if chunks are watched. Otherwise the clock is not read. */
  watchedTime(): number {
    const { loop } = this.setup;
    return loop.events.chunkEnded ? loop.clock.now() : 0;
  }

  /** A chunk has been sent or applied. If it was paced, `began` and `deadline` are the times that the fabric gave it. */
  finishChunk(task: Task, peer: CommPeer, began: number, deadline: number): void {
    const { job, loop } = this.setup;
    const isData = task.step !== SIGNAL_STEP;
    this.progress++;
    if (isData && deadline !== UNPACED) {
      this.usedPorts = true;
      this.lateMs = Math.max(this.lateMs, loop.clock.now() - deadline);
    }
    if (isData)
      loop.events.chunkEnded?.(
        job,
        this,
        task,
        peer.worldRank,
        began,
        deadline === UNPACED ? loop.clock.now() : deadline,
      );
    this.run.finish(task.index, deadline);
  }

  private useCostsOn(network: Network): void {
    this.costs = getOrInsert(this.costsByNetwork, network, () => this.setup.links.costsOf(this.run.plan, network));
    this.costs.sends.reset();
  }
}
