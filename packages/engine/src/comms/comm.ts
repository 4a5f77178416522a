import { type ErrorRecord, hash52, type Log, obtain } from '@hccl/base';
import { roundBytesOf, type Settings, type Topology } from '@hccl/cluster';
import type { Kernels } from '@hccl/device';
import { type Route, routeBetween } from '@hccl/fabric';
import type { Inflow, InLink, Outflow, OutLink } from '@hccl/link';
import { Selector } from '@hccl/planner';
import type { Catalog } from '@hccl/schedule';
import type { Planner } from '../calls/plan-cache.js';
import type { Fault } from '../membership/fault.js';
import type { Stats } from '../spec.js';
import { Channel, type Numbered } from './channel.js';
import type { Epoch } from './epoch.js';

/** Ids are even, since a communicator's point-to-point channels take the next number. */
export const WORLD_ID = 2;
export const derivedId = (text: string): number => 2 * hash52(text);

/** What a communicator knows about one of its ranks. */
export interface Neighbour {
  readonly worldRank: number;
  /** How far round the ranks it lies, from this rank and to it. */
  readonly distanceTo: number;
  readonly distanceFrom: number;
  readonly routeTo: Route;
  readonly routeFrom: Route;
  bytesSent: number;
  bytesReceived: number;
  /** For collectives, and for point-to-point calls. */
  readonly inbound: ({ link: InLink; flow: Inflow } | undefined)[];
  readonly outbound: ({ link: OutLink; flow: Outflow } | undefined)[];
}

export interface Cancellable extends Numbered {
  readonly label: string;
  cancel(): void;
}

/** The device thread's side of a communicator. */
export class Comm implements Planner {
  readonly rank: number;
  readonly topology: Topology;
  readonly oneMachine: boolean;
  readonly selector: Selector;
  readonly collectives: Channel<Cancellable>;
  /** Who must stay out of a shrink. */
  readonly excluded = new Set<number>();
  /** 0 lifts the throttle. */
  dilation: number;
  /** The first cause, with this rank's last calls. */
  failure: ErrorRecord | undefined;
  lastAlgorithm = '';
  /** Its own id, then its parent's, and so on up to its epoch's. */
  readonly lineage: readonly number[];
  private hostBound = false;
  /** The last few calls that ended well, oldest first from `ended`. */
  private readonly recent: Cancellable[] = [];
  private ended = 0;
  private readonly transfers = {
    send: new Map<number, Channel<Cancellable>>(),
    recv: new Map<number, Channel<Cancellable>>(),
  };
  private readonly neighbours: Neighbour[] = [];

  constructor(
    readonly handle: number,
    readonly id: number,
    private readonly parent: Comm | undefined,
    readonly members: readonly number[],
    readonly epoch: Epoch,
    world: { rank: number; topology: Topology; oneMachine: boolean; log: Log },
    readonly settings: Settings,
    readonly catalog: Catalog,
    readonly kernels: Kernels,
  ) {
    this.rank = members.indexOf(world.rank);
    this.topology = members.map((rank) => world.topology[rank]);
    this.oneMachine = world.oneMachine;
    this.lineage = [id, ...(parent?.lineage ?? [])];
    const warn = (message: string): void => void (this.rank === 0 && world.log('warn', message));
    this.selector = new Selector(
      catalog,
      this.topology,
      settings.fabric,
      roundBytesOf(settings),
      settings.algorithm,
      warn,
    );
    this.collectives = new Channel(this.id, null);
    this.dilation = settings.fabric.paced ? settings.dilation : 0;
  }

  get channels(): Channel<Cancellable>[] {
    return [this.collectives, ...this.transfers.send.values(), ...this.transfers.recv.values()];
  }

  /** The channels, if they are in use, of its collectives or of one pair. A send to oneself has two. */
  channelsOf(pair: readonly number[] | null): Channel<Cancellable>[] {
    if (!pair) return [this.collectives];
    const [from, to] = pair.map((rank) => this.members.indexOf(rank));
    const sends = from === this.rank ? this.transfers.send.get(to) : undefined;
    const receives = to === this.rank ? this.transfers.recv.get(from) : undefined;
    return [sends, receives].filter((channel) => channel !== undefined);
  }

  transferChannel(direction: 'send' | 'recv', peer: number): Channel<Cancellable> {
    const [own, other] = [this.members[this.rank], this.members[peer]];
    return obtain(
      this.transfers[direction],
      peer,
      () => new Channel(this.id + 1, direction === 'send' ? [own, other] : [other, own]),
    );
  }

  neighbour(peer: number): Neighbour {
    return (this.neighbours[peer] ??= this.meet(peer));
  }

  inbound(peer: Neighbour, channel: number): { link: InLink; flow: Inflow } {
    const known = peer.inbound[channel - this.id];
    if (known) return known;
    const link = this.epoch.linkFrom(peer.worldRank);
    return (peer.inbound[channel - this.id] = { link, flow: link.flow(channel) });
  }

  outbound(peer: Neighbour, channel: number): { link: OutLink; flow: Outflow } {
    const known = peer.outbound[channel - this.id];
    if (known) return known;
    const link = this.epoch.linkTo(peer.worldRank);
    if (channel !== this.id) this.epoch.invite(peer.worldRank);
    return (peer.outbound[channel - this.id] = { link, flow: link.flow(channel) });
  }

  isHitBy({ comm, within, ranks }: Fault): boolean {
    if (comm === this.id) return true;
    return (
      (within?.some((id) => this.lineage.includes(id)) ?? true) && ranks.some((rank) => this.members.includes(rank))
    );
  }

  recordEnd(call: Cancellable): void {
    this.recent[this.ended++ % 2] = call;
  }

  /** The lines of the flight recorder that matter to a failure: the last calls that ended, and the first that did not. */
  lastCalls(): string[] {
    const done = [this.recent[this.ended % 2], this.recent[(this.ended + 1) % 2]]
      .filter(Boolean)
      .map((call) => `${call.label}: done`);
    const pending = this.channels.flatMap((channel) => channel.pending.values().slice(0, 2));
    return [...done, ...pending.slice(0, 3).map((call) => `${call.label}: ${call.started ? 'under way' : 'queued'}`)];
  }

  /** Drops what links hold for this communicator. */
  closeFlows(): void {
    for (const channel of [this.id, this.id + 1]) {
      for (const link of this.epoch.inLinks.values()) link.closeFlow(channel, this.failure !== undefined);
      for (const link of this.epoch.outLinks.values()) link.closeFlow(channel);
    }
  }

  /** Its parent's links were late too, as they are the same. */
  markHostBound(): void {
    this.hostBound = true;
    this.parent?.markHostBound();
  }

  takeStats(): Stats {
    const links = this.neighbours.flatMap(({ routeTo, bytesSent, bytesReceived }, peer) =>
      bytesSent + bytesReceived > 0
        ? [{ peer, kind: routeTo.link, bytesSent: bytesSent || 0, bytesReceived: bytesReceived || 0 }]
        : [],
    );
    const { hostBound } = this;
    this.hostBound = false;
    return { links, hostBound };
  }

  private meet(peer: number): Neighbour {
    const { rank, topology } = this;
    const size = topology.length;
    return {
      worldRank: this.members[peer],
      distanceTo: (peer - rank + size) % size,
      distanceFrom: (rank - peer + size) % size,
      routeTo: routeBetween(this.settings.fabric, topology[rank], topology[peer]),
      routeFrom: routeBetween(this.settings.fabric, topology[peer], topology[rank]),
      // A double from the start, or V8 would throw away the compiled hot path when a count passes 2 GiB.
      bytesSent: -0,
      bytesReceived: -0,
      inbound: [undefined, undefined],
      outbound: [undefined, undefined],
    };
  }
}
