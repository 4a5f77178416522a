// Times one row of a benchmark: it picks the dilation and the number of calls, and doubles the dilation for as long as the
// machine cannot keep the fabric's pace. Every decision comes from numbers that all ranks share, so they stay in step.
import { clamp, largest, median } from '@hccl/base';
import type { BenchJob, TimedRuns } from './job.js';
import type { Sample, Stopwatch, Timed } from './stopwatch.js';

/** A dilated call lasts this many times its unpaced self, and long enough that timer error is small beside it. */
const SLOWDOWN = 3;
const MIN_CALL_MS = 200;
const MAX_DOUBLINGS = 5;
const MAX_CALL_MS = 30_000;
/** A call that ends later than this share of its time describes the machine, and not the fabric. */
const LATE_SHARE = 0.03;
/** By default a row has as many calls as fit in this time, within these bounds. */
const ROW_MS = 1000;
const MIN_ITERATIONS = 3;
const MAX_ITERATIONS = { paced: 20, unpaced: 200 };

export interface RowInputs {
  call: Timed;
  /** How long the call took without pacing. */
  unpacedMs: number;
  /** Only helps to pick the dilation and the number of calls. The clock alone judges a measurement. */
  predictedUs: number;
  isPaced: boolean;
}

/** Keeps two significant digits. */
function roundUp(value: number): number {
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(value)) - 1);
  return Math.ceil(value / unit) * unit;
}

/** Deadlines are absolute, so a call may make up for chunks that were late on its way. */
const isLate = ({ wallMs, dueMs }: Sample): boolean => wallMs > (1 + LATE_SHARE) * dueMs;

export class RowTimer {
  private wrong = 0;

  constructor(
    private readonly stopwatch: Pick<Stopwatch, 'setDilation' | 'time'>,
    private readonly job: Pick<BenchJob, 'dilation' | 'iterations' | 'warmups' | 'check'>,
    private readonly row: RowInputs,
  ) {}

  /** `onAttempt` hears of each dilation that is tried. */
  async measure(onAttempt: (dilation: number) => void): Promise<TimedRuns> {
    const isAutomatic = this.row.isPaced && this.job.dilation === 'auto';
    let dilation = this.firstDilation();
    for (let doublings = 0; ; doublings++) {
      const mayRetry = isAutomatic && doublings < MAX_DOUBLINGS && 2 * this.callMs(dilation) <= MAX_CALL_MS;
      onAttempt(dilation);
      const timing = await this.attempt(dilation, mayRetry);
      if (timing && !(mayRetry && timing.hostBound)) return timing;
      dilation *= 2;
    }
  }

  private firstDilation(): number {
    const { isPaced, unpacedMs, predictedUs } = this.row;
    if (!isPaced) return 1;
    if (this.job.dilation !== 'auto') return this.job.dilation;
    const wantedMs = Math.max(SLOWDOWN * unpacedMs, MIN_CALL_MS);
    return roundUp(Math.max(1, (1000 * wantedMs) / predictedUs));
  }

  private callMs(dilation: number): number {
    const { isPaced, unpacedMs, predictedUs } = this.row;
    return Math.max(unpacedMs, isPaced ? (predictedUs * dilation) / 1000 : 1);
  }

  /** With `mayGiveUp`, this gives undefined as soon as the row is known to be host-bound. */
  private async attempt(dilation: number, mayGiveUp: boolean): Promise<TimedRuns | undefined> {
    const { job, stopwatch } = this;
    const { call, isPaced } = this.row;
    const fitting = Math.floor(ROW_MS / this.callMs(dilation));
    const iterations = job.iterations ?? clamp(fitting, MIN_ITERATIONS, MAX_ITERATIONS[isPaced ? 'paced' : 'unpaced']);
    const warmups = job.warmups ?? (isPaced ? 0 : Math.ceil(iterations / 2));
    const usOf = ({ wallMs }: Sample): number => (1000 * wallMs) / dilation;

    await stopwatch.setDilation(isPaced ? dilation : 0);
    const samples: Sample[] = [];
    // Fewer late calls than half cannot be the median.
    const isHostBound = (): boolean => 2 * samples.filter(isLate).length >= iterations;
    for (let i = -warmups; i < iterations; i++) {
      if (mayGiveUp && isHostBound()) return undefined;
      // Checking would evict the caches between unpaced calls, so of those only the last is checked.
      const sample = await stopwatch.time(call, job.check > 0 && (isPaced || i === iterations - 1));
      this.wrong = Math.max(this.wrong, sample.wrong);
      if (i >= 0) samples.push(sample);
    }

    const times = samples.map(usOf);
    const timeUs = median(times);
    const isDoubtful = 2 * samples.filter((sample) => isLate(sample) || sample.hadLateChunk).length >= iterations;
    const hostBound = isHostBound() || (isDoubtful && !(await this.recursAt(2 * dilation, timeUs)));
    return {
      dilation,
      timeUs,
      spread: times.length > 1 ? (largest(times) - Math.min(...times)) / timeUs : null,
      wrong: job.check > 0 ? this.wrong : null,
      hostBound,
      iterations,
      warmups,
    };
  }

  /** The fabric's time is the same at any dilation, and the machine's share of it is not. */
  private async recursAt(dilation: number, timeUs: number): Promise<boolean> {
    await this.stopwatch.setDilation(dilation);
    const { wallMs } = await this.stopwatch.time(this.row.call, false);
    return Math.abs((1000 * wallMs) / dilation / timeUs - 1) <= LATE_SHARE / 2;
  }
}
