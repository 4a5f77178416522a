// For `--trace`: appends what this rank does to a file of its own, which the launcher merges with the others.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { reportToLauncher, type TraceRecord } from '@hccl/settings';
import { type Clock, messageOf, type Timer } from '@hccl/base';
import type { Envelope } from '@hccl/link';
import type { Task } from '@hccl/schedule';
import type { PeerClocks } from '../membership/peer-clocks.js';

const MAX_RECORDS = 250_000;
const FLUSH_MS = 250;

export class Tracer {
  private readonly file: string;
  private lines: string[] = [];
  private count = 0;
  private timer: Timer | undefined;

  constructor(
    directory: string,
    private readonly rank: number,
    private readonly clock: Clock,
    private readonly peerClocks: PeerClocks,
  ) {
    this.file = join(directory, `${rank}.jsonl`);
  }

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
    try {
      if (this.lines.length > 0) appendFileSync(this.file, this.lines.join(''));
    } catch (error) {
      // The job goes on without its trace.
      this.count = MAX_RECORDS;
      reportToLauncher({ loss: `the trace is incomplete, as it cannot be written to TMPDIR: ${messageOf(error)}` });
    }
    this.lines = [];
  }

  private add(record: TraceRecord): void {
    if (++this.count > MAX_RECORDS) return;
    // All ranks write rank 0's time.
    const offset = this.peerClocks.offset(0);
    const times = { start: record.start + offset, end: record.end + offset };
    const isLast = this.count === MAX_RECORDS;
    const written = isLast ? { category: 'call', name: `trace full after ${MAX_RECORDS} events` } : record;
    this.lines.push(`${JSON.stringify({ ...written, ...times })}\n`);
    this.timer ??= this.clock.after(FLUSH_MS, () => this.flush());
  }
}
