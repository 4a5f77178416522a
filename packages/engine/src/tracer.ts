import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, now } from '@hccl/base';
import { reportToLauncher, type TraceRecord } from '@hccl/cluster';
import type { Task } from '@hccl/schedule';
import type { RoundState } from './rounds/round-state.js';

const MOST_RECORDS = 250_000;

/** Appends what this rank does to a file of its own, which the launcher merges with the others. */
export class Tracer {
  private readonly file: string;
  private lines: string[] = [];
  private count = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    directory: string,
    private readonly rank: number,
    /** How far rank 0's clock is ahead of ours. */
    private readonly offset: () => number,
  ) {
    this.file = join(directory, `${rank}.jsonl`);
  }

  span(category: TraceRecord['category'], name: string, start: number, args?: TraceRecord['args']): void {
    this.add({ category, name, start, end: now(), args });
  }

  chunk(round: RoundState, task: Task, peer: number, began: number, deadline: number): void {
    const sends = task.kind === 'send';
    const [from, to] = sends ? [this.rank, peer] : [peer, this.rank];
    const call = `${round.channel}.${round.seq}.${round.round}`;
    const name = sends ? `send to ${peer}` : `${task.kind} from ${peer}`;
    this.add({
      category: sends ? 'send' : 'recv',
      name,
      start: began,
      end: deadline > 0 ? deadline : now(),
      call,
      step: task.step,
      arrow: `${call} ${from} ${to} ${task.ordinal}`,
      args: { bytes: task.bytes },
    });
  }

  flush(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    try {
      if (this.lines.length > 0) appendFileSync(this.file, this.lines.join(''));
    } catch (error) {
      // The job goes on without its trace.
      this.count = MOST_RECORDS;
      reportToLauncher({ loss: `the trace is incomplete, as it cannot be written to TMPDIR: ${messageOf(error)}` });
    }
    this.lines = [];
  }

  private add(record: TraceRecord): void {
    if (++this.count > MOST_RECORDS) return;
    const [start, end] = [record.start + this.offset(), record.end + this.offset()];
    const last: TraceRecord = { category: 'call', name: `trace full after ${MOST_RECORDS} events`, start, end };
    this.lines.push(`${JSON.stringify(this.count < MOST_RECORDS ? { ...record, start, end } : last)}\n`);
    this.timer ??= setTimeout(() => this.flush(), 250);
  }
}
