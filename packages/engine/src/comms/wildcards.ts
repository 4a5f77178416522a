// Receives from any rank. Such a wildcard has no channel, and so no number, until a message has come for it. The earliest
// receive that matches a message must get it, so all later receives of its tag wait behind it, whatever peer they name.
import { type ErrorRecord, getOrInsert, ignore, Queue } from '@hccl/base';
import { ANY_PEER } from '../contract/call-spec.js';
import type { CommLinks } from '../links/comm-links.js';
import { type CallDescription, CallRecord, type ChannelName, describeTag } from './call-record.js';
import { tagOfWireSeq, wireSeqOf } from './channel.js';
import type { Channels } from './channels.js';

/** A receive that has no channel yet. */
export interface UnmatchedReceive {
  /** A rank of the communicator, or `ANY_PEER`. */
  readonly peer: number;
  readonly description: CallDescription;
  readonly timeoutMs: number;

  /** It must add its call to the channel from that peer at once. */
  match(peer: number): void;
  cancel(failure: ErrorRecord): void;
}

/** To the health checks, a wildcard that waits is one call for each rank that could send to it, of which one will do. */
export class PossibleReceive extends CallRecord {
  constructor(
    channel: ChannelName,
    seq: number,
    { description, timeoutMs }: UnmatchedReceive,
    /** All those of its wildcard that are still possible. */
    readonly siblings: Set<PossibleReceive>,
  ) {
    super(channel, seq, description, timeoutMs, ignore);
    this.activity = { progress: 0, isPacing: false, awaited: (): number[] => [channel.pair![0]] };
  }

  override get place(): string {
    return `a receive from any rank${describeTag(this.channel.tag)}`;
  }
}

/** The unmatched receives of one tag, in the order in which they were made. The first is a wildcard. */
interface Line {
  receives: Queue<UnmatchedReceive>;
  /** Those whose turn in their streams has come. */
  waiting: Set<UnmatchedReceive>;
  possible: Set<PossibleReceive>;
}

export class Wildcards {
  private readonly lines = new Map<number, Line>();

  constructor(
    private readonly members: readonly number[],
    private readonly rank: number,
    private readonly channels: Channels,
    private readonly links: CommLinks,
    private readonly running: Set<CallRecord>,
  ) {
    links.epoch.onUnexpected.set(links.pointToPointChannel, (seq) => {
      const tag = tagOfWireSeq(seq);
      if (this.lines.has(tag)) this.matchSoon(tag);
    });
  }

  /** Whether a receive must go through `add`. */
  holdsBack(peer: number, tag: number): boolean {
    return peer === ANY_PEER || this.lines.has(tag);
  }

  add(tag: number, receive: UnmatchedReceive): void {
    if (!this.lines.has(tag)) this.matchSoon(tag);
    const newLine = (): Line => ({ receives: new Queue(), waiting: new Set(), possible: new Set() });
    getOrInsert(this.lines, tag, newLine).receives.push(receive);
  }

  /** The turn of an unmatched receive has come, so this rank now waits for a sender. */
  onWaiting(tag: number, receive: UnmatchedReceive): void {
    const line = this.lines.get(tag)!;
    line.waiting.add(receive);
    this.watch(tag, line);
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
    this.links.epoch.defer(() => this.match(tag));
  }

  private match(tag: number): void {
    const line = this.lines.get(tag);
    if (!line) return;
    for (let receive = line.receives.peek(); receive; receive = line.receives.peek()) {
      const peer = receive.peer === ANY_PEER ? this.earliestSender(tag) : receive.peer;
      if (peer === undefined) return this.watch(tag, line);
      this.unwatch(line);
      line.receives.shift();
      line.waiting.delete(receive);
      receive.match(peer);
    }
    this.lines.delete(tag);
  }

  private nextSeqFrom(member: number, tag: number): number {
    return this.channels.issuedIn('recv', member, tag) + 1;
  }

  private earliestSender(tag: number): number | undefined {
    const { epoch, pointToPointChannel } = this.links;
    const arrivals = this.members.map(
      (member) =>
        epoch.arrivalOf(member, pointToPointChannel, wireSeqOf(tag, this.nextSeqFrom(member, tag))) ?? Infinity,
    );
    const earliest = Math.min(...arrivals);
    return earliest === Infinity ? undefined : arrivals.indexOf(earliest);
  }

  private watch(tag: number, { receives, waiting, possible }: Line): void {
    if (waiting.size === 0 || possible.size > 0) return;
    const others = this.members.filter((member) => member !== this.rank);
    for (const member of others.length > 0 ? others : [this.rank]) {
      const name = this.channels.nameOf('recv', member, tag);
      const call = new PossibleReceive(name, this.nextSeqFrom(member, tag), receives.peek()!, possible);
      possible.add(call);
      this.running.add(call);
    }
  }

  private unwatch({ possible }: Line): void {
    for (const call of possible) this.running.delete(call);
    possible.clear();
  }
}
