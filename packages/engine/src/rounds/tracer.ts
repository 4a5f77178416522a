// For `--trace`: reports what this rank does to the launcher, which merges it with what the others report.
import { reportToLauncher, type TraceRecord } from '@hccl/settings';
import { type Clock, type Events, subscribe, type Timer } from '@hccl/base';
import type { Envelope } from '@hccl/link';
import type { Task } from '@hccl/schedule';
import type { EngineEvents, WatchedJob } from '../loop/engine-events.js';

const MAX_RECORDS = 250_000;
const RECORDS_PER_REPORT = 1000;
const FLUSH_MS = 250;

/** Until a job asks for a trace, nothing but the opening of jobs is watched. */
export function traceJobs(events: Events<EngineEvents>, clock: Clock): void {
  let tracer: Tracer | undefined;
  subscribe(events, {
    jobOpened: (job, { isTraced }) => isTraced && (tracer ??= new Tracer(events, clock)).jobs.add(job),
  });
}

class Tracer {
  /** The open jobs that are traced, oldest first. */
  readonly jobs = new Set<WatchedJob>();
  private readonly records: TraceRecord[] = [];
  private count = 0;
  private timer: Timer | undefined;

  constructor(
    events: Events<EngineEvents>,
    private readonly clock: Clock,
  ) {
    // Kernels and copies belong to no job, so the oldest lends them its clock.
    const addToOldest = (category: 'kernel' | 'copy', name: string, start: number): void => {
      const [oldest] = this.jobs;
      this.add(oldest, { category, name, start, end: clock.now() });
    };
    subscribe(events, {
      chunkEnded: this.onChunkEnded.bind(this),
      callEnded: (job, _comm, { seq, description: { name, signature } }, algorithm, start) =>
        this.add(job, {
          category: 'call',
          name,
          start,
          end: clock.now(),
          args: { call: seq, ...signature, algorithm },
        }),
      kernelEnded: (name, start) => addToOldest('kernel', name, start),
      copyEnded: (bytes, start) => addToOldest('copy', `copy of ${bytes} bytes`, start),
      faultRaised: () => this.flush(),
      jobClosed: (job) => this.jobs.delete(job) && this.flush(),
    });
  }

  private onChunkEnded(
    job: WatchedJob,
    { channel, seq, round }: Envelope,
    task: Task,
    peer: number,
    start: number,
    end: number,
  ): void {
    const { rank } = job.roster;
    const isSend = task.kind === 'send';
    const [from, to] = isSend ? [rank, peer] : [peer, rank];
    const call = `${channel}.${seq}.${round}`;
    this.add(job, {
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

  private flush(): void {
    this.timer?.cancel();
    this.timer = undefined;
    // The job goes on without its trace.
    if (this.records.length > 0 && !reportToLauncher('trace', this.records.splice(0))) this.count = MAX_RECORDS;
  }

  private add(job: WatchedJob, record: TraceRecord): void {
    if (!this.jobs.has(job) || ++this.count > MAX_RECORDS) return;
    // All ranks write rank 0's time.
    const offset = job.clocks.offset(0);
    const times = { start: record.start + offset, end: record.end + offset };
    const isLast = this.count === MAX_RECORDS;
    const written = isLast ? { category: 'call' as const, name: `trace full after ${MAX_RECORDS} events` } : record;
    if (this.records.push({ ...written, ...times }) === RECORDS_PER_REPORT) this.flush();
    else this.timer ??= this.clock.after(FLUSH_MS, () => this.flush());
  }
}
