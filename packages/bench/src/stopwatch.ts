// Times single calls by the device's own clock readings, from a common start until the slowest rank has finished.
import { largest, sum, systemClock } from '@hccl/base';
import { adapterOf, type CommAdapter, type Communicator } from '@hccl/runtime';

/** How far ahead the first common start is set, and more for each rank. */
const FIRST_MARGIN_MS = 10;
const MARGIN_MS_PER_RANK = 1;
/** A call that was queued less than this before its start may not have reached the device thread in time. */
const QUEUEING_MS = 1;
/** Holds the stream just long enough for the barrier and the call to be queued together. */
const HOLD_MS = 0.3;

/** A call or a whole workload, which runs on the communicator's stream. */
export interface Timed {
  /** Fills the inputs, and spoils the outputs. */
  prepare(): void;
  /** `dilation` is 0 while pacing is off. */
  run(dilation: number): Promise<void>;
  /** How many elements of the result are wrong. */
  check(): number;
}

/** One call, as all ranks saw it. */
export interface Sample {
  wallMs: number;
  /** How long it would have taken, had every rank met its deadlines. Unpaced, this is `wallMs`. */
  dueMs: number;
  /** Whether a chunk was so late that it may have lost its turn at a link, which would move the deadlines too. */
  hadLateChunk: boolean;
  wrong: number;
}

/** One call, as this rank saw it. */
interface Reading {
  wallMs: number;
  dueMs: number;
  missedStart: boolean;
}

export class Stopwatch {
  private readonly adapter: CommAdapter;
  private dilation = 0;
  /** How far rank 0's clock is ahead of ours. */
  private offsetMs = 0;
  /** How far ahead a start is set. It grows until every rank has its call queued by then. */
  private marginMs: number;

  /** `paced` are the communicators that the timed work uses. */
  constructor(
    private readonly comm: Communicator,
    private readonly paced: Communicator[] = [comm],
  ) {
    this.adapter = adapterOf(comm);
    this.marginMs = FIRST_MARGIN_MS + MARGIN_MS_PER_RANK * comm.size;
  }

  /** 0 turns pacing off. */
  async setDilation(dilation: number): Promise<void> {
    this.dilation = dilation;
    await Promise.all(this.paced.map((comm) => adapterOf(comm).setDilation(dilation)));
    if (dilation > 0) this.offsetMs = await this.adapter.clockOffset();
  }

  async time(call: Timed, checks: boolean): Promise<Sample> {
    const { comm } = this;
    const isPaced = this.dilation > 0;
    for (;;) {
      if (checks) call.prepare();
      const own = await (isPaced ? this.fromAgreedTime(call) : this.fromBarrier(call));
      // No rank may spend processor time on checking while another is still in the call.
      await comm.barrier();
      const hadLateChunk = isPaced && (await comm.stats()).hostBound;
      const row = [own.wallMs, own.dueMs, Number(hadLateChunk), checks ? call.check() : 0, Number(own.missedStart)];
      const rows = await this.adapter.exchange(row);
      const [wallMs, dueMs, late, wrong, missed] = row.map((_, column) => rows.map((each) => each[column]));
      const sample = {
        wallMs: largest(wallMs),
        dueMs: largest(dueMs),
        hadLateChunk: late.includes(1),
        wrong: sum(wrong),
      };
      if (!missed.includes(1) || sample.wrong > 0) return sample;
      this.marginMs *= 2;
    }
  }

  /** Ranks leave a barrier milliseconds apart on a busy machine, so paced calls start at a time that they agree on. */
  private async fromAgreedTime(call: Timed): Promise<Reading> {
    const { adapter } = this;
    const clocks = await adapter.exchange([systemClock.now() + this.offsetMs]);
    const start = Math.max(...clocks.flat()) + this.marginMs - this.offsetMs;
    adapter.holdUntil(start);
    const running = call.run(this.dilation);
    const end = this.comm.stream.record();
    const deadline = adapter.recordDeadline();
    const missedStart = systemClock.now() > start - QUEUEING_MS;
    await running;
    return {
      wallMs: (await adapter.timeOf(end)) - start,
      dueMs: (await adapter.timeOf(deadline)) - start,
      missedStart,
    };
  }

  /** A timer is too coarse for an unpaced call. The barrier is queued with it, so the host adds nothing. */
  private async fromBarrier(call: Timed): Promise<Reading> {
    const { comm } = this;
    this.adapter.holdUntil(systemClock.now() + HOLD_MS);
    const barrier = comm.barrier();
    const start = comm.stream.record();
    const running = call.run(this.dilation);
    const end = comm.stream.record();
    await Promise.all([barrier, running, end.synchronize()]);
    const wallMs = end.elapsedMs(start);
    return { wallMs, dueMs: wallMs, missedStart: false };
  }
}
