// The channels of one communicator. A program may use a new tag for every message, so nothing may stay of a
// point-to-point channel that has long been idle. It is first cut down to its count. Its receiver then asks the sender to
// renumber it, and if both have the same count, both forget that, and the channel's next call is number 1 again.
import { getOrInsert, groupBy } from '@hccl/base';
import type { ChannelName } from './call-record.js';
import { Channel, tagOfWireSeq, wireSeqOf } from './channel.js';

type Direction = 'send' | 'recv';

/** Idle channels are cut down once there are this many more than were busy the last time. */
const MAX_IDLE_CHANNELS = 1024;

const keyOf = (direction: Direction, peer: number, tag: number): string => `${direction} ${peer} ${tag}`;

/** What is left of an idle channel. */
interface Count {
  direction: Direction;
  peer: number;
  tag: number;
  issued: number;
  /** Whether its sender has been asked to renumber it, and has not answered. */
  isAsked: boolean;
}

/** Asks a sender to renumber some channels, each given by its tag and its count. */
export type AskToRenumber = (sender: number, counts: [tag: number, issued: number][]) => void;

export class Channels {
  readonly collectives: Channel;
  private readonly live = new Map<string, Channel>();
  private readonly counts = new Map<string, Count>();
  private limit = MAX_IDLE_CHANNELS;

  /** `name` is that of the collectives. Ranks in here are world ranks. */
  constructor(
    private readonly name: ChannelName,
    private readonly rank: number,
    private readonly askToRenumber?: AskToRenumber,
  ) {
    this.collectives = new Channel(name);
  }

  get all(): Channel[] {
    return [this.collectives, ...this.live.values()];
  }

  /** The caller must add its call at once, or the channel may be cut down. */
  with(direction: Direction, peer: number, tag: number): Channel {
    const key = keyOf(direction, peer, tag);
    return getOrInsert(this.live, key, () => {
      const issued = this.counts.get(key)?.issued;
      this.counts.delete(key);
      if (this.live.size >= this.limit) this.cutDownIdle();
      return new Channel(this.nameOf(direction, peer, tag), issued);
    });
  }

  nameOf(direction: Direction, peer: number, tag: number): ChannelName {
    const pair: [number, number] = direction === 'send' ? [this.rank, peer] : [peer, this.rank];
    return { ...this.name, pair, members: pair, tag };
  }

  /** How many calls a point-to-point channel has had. */
  issuedIn(direction: Direction, peer: number, tag: number): number {
    const key = keyOf(direction, peer, tag);
    return (this.live.get(key) ?? this.counts.get(key))?.issued ?? 0;
  }

  /** Whether the next number of a channel from that rank is in doubt. */
  isBeingRenumbered(sender: number, tag: number): boolean {
    return this.counts.size > 0 && this.counts.get(keyOf('recv', sender, tag))?.isAsked === true;
  }

  /** The sender's part. Gives whether it agrees. */
  renumber(receiver: number, tag: number, issued: number): boolean {
    const key = keyOf('send', receiver, tag);
    if (this.issuedIn('send', receiver, tag) !== issued || this.live.get(key)?.pending.size) return false;
    this.live.delete(key);
    this.counts.delete(key);
    return true;
  }

  /** The sender's answer, which comes before any frame with a new number. `wireSeq` is that of the last old call. */
  onRenumbered(sender: number, wireSeq: number, hasAgreed: boolean): void {
    const tag = tagOfWireSeq(wireSeq);
    const key = keyOf('recv', sender, tag);
    const count = this.counts.get(key);
    if (!count || wireSeqOf(tag, count.issued) !== wireSeq) return;
    count.isAsked = false;
    if (hasAgreed) this.counts.delete(key);
  }

  /** This rank's ends of a channel that it has used. A send to oneself has two. */
  endsOf({ pair, tag }: Pick<ChannelName, 'pair' | 'tag'>): Channel[] {
    if (!pair) return [this.collectives];
    const [from, to] = pair;
    const endWith = (direction: Direction, peer: number): Channel[] => {
      const issued = this.issuedIn(direction, peer, tag);
      return issued === 0
        ? []
        : [this.live.get(keyOf(direction, peer, tag)) ?? new Channel(this.nameOf(direction, peer, tag), issued)];
    };
    return [...(from === this.rank ? endWith('send', to) : []), ...(to === this.rank ? endWith('recv', from) : [])];
  }

  /** A copy that has only the counts, and so holds on to no call. */
  counted(): Channels {
    const copy = new Channels(this.name, this.rank);
    copy.collectives.issued = this.collectives.issued;
    for (const [key, count] of this.counts) copy.counts.set(key, count);
    for (const [key, channel] of this.live) copy.counts.set(key, this.countOf(key, channel));
    return copy;
  }

  private countOf(key: string, { name: { pair, tag }, issued }: Channel): Count {
    const direction = key.startsWith('send') ? 'send' : 'recv';
    return { direction, peer: pair![direction === 'send' ? 1 : 0], tag, issued, isAsked: false };
  }

  private cutDownIdle(): void {
    for (const [key, channel] of this.live) {
      if (channel.pending.size > 0) continue;
      this.live.delete(key);
      this.counts.set(key, this.countOf(key, channel));
    }
    this.limit = this.live.size + MAX_IDLE_CHANNELS;
    if (!this.askToRenumber) return;
    const due = [...this.counts.values()].filter(({ direction, isAsked }) => direction === 'recv' && !isAsked);
    for (const count of due) count.isAsked = true;
    for (const ofSender of groupBy(due, ({ peer }) => peer))
      this.askToRenumber(
        ofSender[0].peer,
        ofSender.map(({ tag, issued }) => [tag, issued]),
      );
  }
}
