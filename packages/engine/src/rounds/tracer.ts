// For `--trace`: reports what this rank does to the launcher, which merges it with what the others report.
import { reportToLauncher, type TraceRecord } from '@hccl/settings';
import type { Clock, Timer } from '@hccl/base';
import type { Envelope } from '@hccl/link';
import type { Task } from '@hccl/schedule';
import type { PeerClocks } from '../membership/peer-clocks.js';

const MAX_RECORDS = 250_000;
const RECORDS_PER_REPORT = 1000;
const FLUSH_MS = 250;

export class Tracer {
  private readonly records: TraceRecord[] = [];
  private count = 0;
  private timer: Timer | undefined;

  constructor(
    private readonly rank: number,
    private readonly clock: Clock,
    private readonly peerClocks: PeerClocks,
  ) {}

  /** Records something that ends now. */
  span(category: TraceRecord['category'], name: string, start: number, args?: TraceRecord['args']): void {
    this.add({ category, name, start, end: this.clock.now(), args });
  }

  chunk({ channel, seq, round }: Envelope, task: Task, peer: number, start: number, end: number): void {
    const isSend = task.kind === 'send';
    const [from, to] = isSend ? [this.rank, peer] : [peer, this.rank];
    const call = `${channel}.${seq}.${round}`;
    this.add({
      category: isSend ? 'send' : 'recv',
      name: isSend ? `send to ${peer}` : `${task.kind} from ${peer}`,
      start,
      end,
      call,
      step: task.step,
      arrow: `${call} ${from} ${to} ${task.ordinal}`,
      args: { bytes: task.bytes },
    });
  }

  flush(): void {
    this.timer?.cancel();
    this.timer = undefined;
    // The job goes on without its trace.
    if (this.records.length > 0 && !reportToLauncher('trace', this.records.splice(0))) this.count = MAX_RECORDS;
  }

  private add(record: TraceRecord): void {
    if (++this.count > MAX_RECORDS) return;
    // All ranks write rank 0's time.
    const offset = this.peerClocks.offset(0);
    const times = { start: record.start + offset, end: record.end + offset };
    const isLast = this.count === MAX_RECORDS;
    const written = isLast ? { category: 'call' as const, name: `trace full after ${MAX_RECORDS} events` } : record;
    if (this.records.push({ ...written, ...times }) === RECORDS_PER_REPORT) this.flush();
    else this.timer ??= this.clock.after(FLUSH_MS, () => this.flush());
  }
}
