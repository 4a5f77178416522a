// Receives that have no channel, and so no number, yet. A receive from any rank, or wildcard, gets one when a message has
// come for it. So does one whose channel is being renumbered, unless that ends first. The earliest receive that matches a
// message must get it, so all later receives of that tag wait behind such a one, whatever peer they name.
import { type ErrorRecord, getOrInsert, Queue } from '@hccl/base';
import { ANY_PEER } from '@hccl/device';
import type { CommLinks } from '../links/comm-links.js';
import { type Activity, type CallDescription, CallRecord, type ChannelName, describeTag } from './call-record.js';
import { tagOfWireSeq, wireSeqOf } from './channel.js';
import type { Channels } from './channels.js';

/** A receive that has no channel yet. */
export interface UnmatchedReceive {
  /** A rank of the communicator, or `ANY_PEER`. */
  readonly peer: number;
  readonly description: CallDescription;
  readonly timeoutMs: number;

  /** Must at once add the receive's call to the channel from that peer. */
  match(peer: number): void;
  cancel(failure: ErrorRecord): void;
}

/** To the health checks, a receive that waits is one call for each rank that could send to it, of which one will do. */
export class PossibleReceive extends CallRecord {
  readonly isWildcard: boolean;

  constructor(
    channel: ChannelName,
    seq: number,
    { peer, description, timeoutMs }: UnmatchedReceive,
    /** All those of its receive that are still possible. */
    readonly siblings: Set<PossibleReceive>,
  ) {
    super(channel, seq, description, timeoutMs);
    this.isWildcard = peer === ANY_PEER;
  }

  override get place(): string {
    return this.isWildcard ? `a receive from any rank${describeTag(this.channel.tag)}` : super.place;
  }
}

/** The unmatched receives of one tag, in the order in which they were made. */
interface Line {
  receives: Queue<UnmatchedReceive>;
  /** The receives whose turn in their streams has come. */
  waiting: Set<UnmatchedReceive>;
  /** By peer and timeout. Of the waiting receives that share those, the first would fail first, and stands for all. */
  possible: Map<string, Set<PossibleReceive>>;
  /** Whether a message may have come that has not been looked at. */
  isMatchDue: boolean;
}

/** A line with a match due is not stalled, and must not blame a sender that has delivered its message and left. */
const activityOf = (line: Line, sender: number): Activity => ({
  progress: 0,
  get isPacing(): boolean {
    return line.isMatchDue;
  },
  awaited: () => [sender],
});

export class Wildcards {
  private readonly lines = new Map<number, Line>();

  constructor(
    private readonly members: readonly number[],
    private readonly rank: number,
    private readonly channels: Channels,
    private readonly links: CommLinks,
    private readonly running: Set<CallRecord>,
  ) {
    links.epoch.listeners.set(links.pointToPointChannel, {
      onUnexpected: (seq) => this.matchSoon(tagOfWireSeq(seq)),
      onRenumbered: (sender, seq, hasAgreed) => {
        channels.onRenumbered(sender, seq, hasAgreed);
        this.matchSoon(tagOfWireSeq(seq));
      },
    });
  }

  /** Whether a receive must go through `add`. */
  holdsBack(peer: number, tag: number): boolean {
    return peer === ANY_PEER || this.lines.has(tag) || this.channels.isBeingRenumbered(this.members[peer], tag);
  }

  add(tag: number, receive: UnmatchedReceive): void {
    const newLine = (): Line => ({ receives: new Queue(), waiting: new Set(), possible: new Map(), isMatchDue: false });
    const { receives } = getOrInsert(this.lines, tag, newLine);
    receives.push(receive);
    if (receives.length === 1) this.matchSoon(tag);
  }

  /** The turn of an unmatched receive has come, so this rank now waits for a sender. */
  onWaiting(tag: number, receive: UnmatchedReceive): void {
    const line = this.lines.get(tag)!;
    line.waiting.add(receive);
    this.watch(tag, line, receive);
  }

  cancelAll(failure: ErrorRecord): void {
    for (const [tag, line] of this.lines) {
      this.lines.delete(tag);
      this.unwatch(line);
      for (let receive = line.receives.shift(); receive; receive = line.receives.shift()) receive.cancel(failure);
    }
  }

  /** Matching starts calls, which must not happen beneath a link that is reading a frame. */
  private matchSoon(tag: number): void {
    const line = this.lines.get(tag);
    if (!line || line.isMatchDue) return;
    line.isMatchDue = true;
    this.links.epoch.defer(() => this.match(tag, line));
  }

  private match(tag: number, line: Line): void {
    const { receives, waiting } = line;
    const { length } = receives;
    line.isMatchDue = false;
    for (let receive = receives.peek(); receive; receive = receives.peek()) {
      const peer = this.senderFor(receive, tag);
      if (peer === undefined) break;
      this.unwatch(line);
      receives.shift();
      waiting.delete(receive);
      receive.match(peer);
    }
    if (receives.length === 0) this.lines.delete(tag);
    else if (receives.length < length) for (const receive of waiting) this.watch(tag, line, receive);
  }

  private nextSeqFrom(member: number, tag: number): number {
    return this.channels.issuedIn('recv', member, tag) + 1;
  }

  /** Infinity if the next message from that member has not come. */
  private arrivalFrom(member: number, tag: number): number {
    const { epoch, pointToPointChannel } = this.links;
    return epoch.arrivalOf(member, pointToPointChannel, wireSeqOf(tag, this.nextSeqFrom(member, tag))) ?? Infinity;
  }

  private senderFor({ peer }: UnmatchedReceive, tag: number): number | undefined {
    if (peer !== ANY_PEER) {
      const member = this.members[peer];
      const isInDoubt = this.channels.isBeingRenumbered(member, tag) && this.arrivalFrom(member, tag) === Infinity;
      return isInDoubt ? undefined : peer;
    }
    const arrivals = this.members.map((member) => this.arrivalFrom(member, tag));
    const earliest = Math.min(...arrivals);
    return earliest === Infinity ? undefined : arrivals.indexOf(earliest);
  }

  private sendersTo({ peer }: UnmatchedReceive): number[] {
    if (peer !== ANY_PEER) return [this.members[peer]];
    return this.members.length > 1 ? this.members.filter((member) => member !== this.rank) : [this.rank];
  }

  private watch(tag: number, line: Line, receive: UnmatchedReceive): void {
    getOrInsert(line.possible, `${receive.peer} ${receive.timeoutMs}`, () => {
      const siblings = new Set<PossibleReceive>();
      for (const member of this.sendersTo(receive)) {
        const name = this.channels.nameOf('recv', member, tag);
        const call = new PossibleReceive(name, this.nextSeqFrom(member, tag), receive, siblings);
        call.activity = activityOf(line, member);
        siblings.add(call);
        this.running.add(call);
      }
      return siblings;
    });
  }

  private unwatch({ possible }: Line): void {
    for (const siblings of possible.values()) for (const call of siblings) this.running.delete(call);
    possible.clear();
  }
}
