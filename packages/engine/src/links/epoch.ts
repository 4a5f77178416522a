// An epoch is the data links and the ports that a communicator shares with its sub-communicators. `shrink` begins a new
// one, so nothing that was on its way before a failure can reach the calls after it. Ranks in here are world ranks.
import { getOrInsert, memoize, repeat } from '@hccl/base';
import { Pacer } from '@hccl/fabric';
import { type IncomingConnection, InLink, type LinkContext, OutLink } from '@hccl/link';
import type { EventLoop } from '../loop/event-loop.js';
import { REMEMBERED_COMMS } from '../membership/election.js';
import type { Membership } from '../membership/membership.js';

const DRAIN_CHECK_MS = 100;

export interface EpochContext extends LinkContext {
  readonly loop: EventLoop;
}

/** Hears what comes on one channel, other than the chunks that its receives wait for. */
export interface ChannelListener {
  /** The first frame of a call has come before its receive. */
  onUnexpected(seq: number): void;
  onRenumbered(sender: number, seq: number, hasAgreed: boolean): void;
}

export class Epoch {
  readonly pacer: Pacer;
  /** By channel. */
  readonly listeners = new Map<number, ChannelListener>();
  /** Frames of these may still be on their way. */
  private readonly closedChannels = new Map<number, true>();
  private readonly inLinks = new Map<number, InLink>();
  private readonly outLinks = new Map<number, OutLink>();
  private readonly invited = new Set<number>();

  constructor(
    readonly id: number,
    private readonly context: EpochContext,
    private readonly membership: Membership,
    /** Whether a communicator of this epoch still works, and holds the rank. */
    private readonly needs: (rank: number) => boolean,
  ) {
    this.pacer = new Pacer((time, action) => context.loop.timers.at(time, action));
  }

  /** Dials the link, if this is its first use. */
  linkFrom(rank: number): InLink {
    const { peers, clocks } = this.membership;
    const dial = (): InLink =>
      new InLink(this.context, {
        dial: peers.dialFor('data', rank, this.id),
        learnClock(sample) {
          clocks.learn(rank, sample);
          return clocks.offset(rank) === 0 ? undefined : clocks.sync(rank);
        },
        clockOffset: () => clocks.offset(rank),
        reverseLink: () => this.outLinks.get(rank),
        isClosed: (channel) => this.closedChannels.has(channel),
        onUnexpected: (channel, seq) => this.listeners.get(channel)?.onUnexpected(seq),
        onRenumbered: (channel, seq, hasAgreed) => this.listeners.get(channel)?.onRenumbered(rank, seq, hasAgreed),
        onLost: (error) => this.onLost(rank, error),
      });
    return getOrInsert(this.inLinks, rank, dial);
  }

  defer(action: () => void): void {
    this.context.loop.defer(action);
  }

  /** As `Inflow.arrivalOf`. It dials nothing: a rank that has something to send asks for that. */
  arrivalOf(rank: number, channel: number, seq: number): number | undefined {
    return this.inLinks.get(rank)?.flow(channel).arrivalOf(seq);
  }

  linkTo(rank: number): OutLink {
    return getOrInsert(this.outLinks, rank, () => {
      const link = new OutLink(this.context, {
        isClosed: (channel) => this.closedChannels.has(channel),
        takeCredit: (channel) => this.inLinks.get(rank)?.takeCredit(channel) ?? 0,
        onLost: (error) => this.onLost(rank, error),
      });
      link.isMuted = this.membership.peers.muted.has(rank);
      return link;
    });
  }

  /** A receiver dials when it first posts a receive. This has it dial now, so that a small send need not wait for that. */
  invite(rank: number): void {
    if (this.invited.has(rank) || this.linkTo(rank).state !== 'waiting') return;
    this.invited.add(rank);
    this.membership.peers.send(rank, { type: 'dial', epoch: this.id });
  }

  accept(incoming: IncomingConnection): void {
    const link = this.linkTo(incoming.hello.from);
    if (link.state === 'waiting') link.attach(incoming.accept());
    else incoming.refuse('staleLink', 'that link was opened before');
  }

  /** Drops what the links hold for one channel. */
  closeChannel(channel: number): void {
    this.listeners.delete(channel);
    memoize(this.closedChannels, channel, 2 * REMEMBERED_COMMS, () => true);
    for (const link of this.inLinks.values()) link.closeFlow(channel);
    for (const link of this.outLinks.values()) link.closeFlow(channel);
  }

  /** Resolves once every peer that is still there has read all that was sent to it, or after `limitMs`. */
  async drain(limitMs: number): Promise<void> {
    const { roster, peers, heartbeats } = this.membership;
    const draining = new Map(this.outLinks);
    let waitedMs = 0;
    const timer = repeat(this.context.clock, DRAIN_CHECK_MS, () => {
      waitedMs += DRAIN_CHECK_MS;
      for (const [rank, link] of draining) {
        if (waitedMs >= limitMs || roster.isGone(rank) || peers.muted.has(rank)) link.destroy();
        else heartbeats.expect(rank);
      }
    });
    await Promise.all([...draining].map(([rank, link]) => link.drain().then(() => draining.delete(rank))));
    timer.cancel();
  }

  destroy(): void {
    for (const link of [...this.inLinks.values(), ...this.outLinks.values()]) link.destroy();
  }

  private onLost(rank: number, error: Error): void {
    void this.membership.detector.investigate(rank, error, { epoch: this.id, isNeeded: () => this.needs(rank) });
  }
}
