// The channels of one communicator. A program may use a new tag for every message, so all that is kept of a
// point-to-point channel that has long been idle is its count.
import { getOrInsert } from '@hccl/base';
import type { ChannelName } from './call-record.js';
import { Channel } from './channel.js';

type Direction = 'send' | 'recv';

/** Idle channels are forgotten once there are this many more than were busy the last time. */
const MAX_IDLE_CHANNELS = 1024;

const keyOf = (direction: Direction, peer: number, tag: number): string => `${direction} ${peer} ${tag}`;

export class Channels {
  readonly collectives: Channel;
  private readonly live = new Map<string, Channel>();
  private readonly forgottenCounts = new Map<string, number>();
  private limit = MAX_IDLE_CHANNELS;

  /** `name` is that of the collectives. Ranks in here are world ranks. */
  constructor(
    private readonly name: ChannelName,
    private readonly rank: number,
  ) {
    this.collectives = new Channel(name);
  }

  get all(): Channel[] {
    return [this.collectives, ...this.live.values()];
  }

  /** The caller must add its call at once, or the channel may be forgotten. */
  with(direction: Direction, peer: number, tag: number): Channel {
    const key = keyOf(direction, peer, tag);
    return getOrInsert(this.live, key, () => {
      if (this.live.size >= this.limit) this.forgetIdle();
      const issued = this.forgottenCounts.get(key);
      this.forgottenCounts.delete(key);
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
    return this.live.get(key)?.issued ?? this.forgottenCounts.get(key) ?? 0;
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
    for (const [key, issued] of this.forgottenCounts) copy.forgottenCounts.set(key, issued);
    for (const [key, { issued }] of this.live) copy.forgottenCounts.set(key, issued);
    return copy;
  }

  private forgetIdle(): void {
    for (const [key, { pending, issued }] of this.live) {
      if (pending.size > 0) continue;
      this.live.delete(key);
      this.forgottenCounts.set(key, issued);
    }
    this.limit = this.live.size + MAX_IDLE_CHANNELS;
  }
}
