// A channel is a sequence of calls that all their ranks number alike: a communicator's collectives, or its point-to-point
// calls of one tag from one rank to another. It keeps the last calls that ended too, as a peer that is behind may ask
// about them.
import { IdMap } from '@hccl/base';
import { type CallDescription, CallRecord, type ChannelName } from './call-record.js';

const RECORDED_CALLS = 64;

// All tags of a pair share one flow of its link. A frame's number there holds the tag, and the low bits of the call's
// number. Far fewer calls than those bits can count are ever on their way at once.
const FIRST_TAGGED = 2 ** 52;
const SEQS_PER_TAG = 2 ** 21;

export const wireSeqOf = (tag: number, seq: number): number =>
  tag === 0 ? seq : FIRST_TAGGED + tag * SEQS_PER_TAG + (seq % SEQS_PER_TAG);

export const tagOfWireSeq = (wireSeq: number): number =>
  wireSeq < FIRST_TAGGED ? 0 : Math.floor((wireSeq - FIRST_TAGGED) / SEQS_PER_TAG);

export class Channel {
  readonly pending = new IdMap<CallRecord>();
  private readonly recent: CallRecord[] = [];

  constructor(
    readonly name: ChannelName,
    /** How many calls it has had. */
    public issued: number = 0,
  ) {}

  /** The first and last number of each run of calls that have started. Those on different streams overtake each other. */
  get startedRuns(): [number, number][] {
    const runs: [number, number][] = [];
    const unstarted = this.pending.values().filter((call) => !call.hasStarted);
    let first = 1;
    for (const gap of [...unstarted.map(({ seq }) => seq), this.issued + 1]) {
      if (first < gap) runs.push([first, gap - 1]);
      first = gap + 1;
    }
    return runs;
  }

  /** Numbers the next call. */
  add(description: CallDescription, timeoutMs: number, work: CallRecord['work']): CallRecord {
    const call = new CallRecord(this.name, ++this.issued, description, timeoutMs, work);
    this.pending.add(call.seq, call);
    return call;
  }

  end(call: CallRecord): void {
    this.pending.take(call.seq);
    this.recent[call.seq % RECORDED_CALLS] = call;
  }

  find(seq: number): CallRecord | undefined {
    const recorded = this.recent[seq % RECORDED_CALLS];
    return this.pending.get(seq) ?? (recorded?.seq === seq ? recorded : undefined);
  }

  /** A call that is too old to be on record has certainly started. */
  hasStarted(seq: number): boolean {
    return this.find(seq)?.hasStarted ?? seq <= this.issued;
  }
}
