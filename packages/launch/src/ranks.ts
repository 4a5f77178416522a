// The handle that `startRanks` gives.
import {
  badArgument,
  check,
  checkOptions,
  Deferred,
  fromRecord,
  getOrInsert,
  ignore,
  MAX_TIMER_MS,
  POSITIVE_NUMBER,
  rule,
  seconds,
  show,
} from '@hccl/base';
import type { Override } from '@hccl/fabric';
import { describeExit } from './diagnosis.js';
import { deserialise } from '@hccl/runtime';
import type { LocalJob } from './local-job.js';
import type { RankProcess } from './rank-process.js';
import { type Ending, Seat } from './seat.js';
import { watchForStranded } from './stranded.js';
import type { Thrown } from './testing-protocol.js';

export interface Fault {
  rank: number;
  /** Counted from 1, over all of that rank's calls. */
  call: number;
  action: 'kill' | 'pause';
}

export interface RankView {
  readonly pid: number;
  /** stdout and stderr so far, line by line as they came. */
  readonly output: string;
  /** Null while it runs, and if a signal ended it. */
  readonly exitCode: number | null;
  readonly signal: NodeJS.Signals | null;
}

const SHOWN_OUTPUT = 4000;
const RESUME_MS = 1000;

function findIn(output: string, expected: string | RegExp): string | undefined {
  if (typeof expected !== 'string') return output.match(expected)?.[0];
  return output.includes(expected) ? expected : undefined;
}

/** The new figures of a link. One that is left out stays as it was. */
export interface Throttle {
  bandwidthGBps?: number;
  latencyUs?: number;
}

export interface Rules {
  faults: readonly Fault[];
  timeoutMs: number;
  restarts: number;
  isPaced(): boolean;
}

const THROTTLE_OPTIONS = new Set(['bandwidthGBps', 'latencyUs']);
const LATENCY = rule<number>('a number from 0', (us) => Number.isFinite(us) && us >= 0);

const viewOf = (seat: Seat): RankView => ({
  get pid(): number {
    return seat.process.child.pid!;
  },
  get output(): string {
    return seat.output;
  },
  get exitCode(): number | null {
    return seat.process.exit?.code ?? null;
  },
  get signal(): NodeJS.Signals | null {
    return seat.process.exit?.signal ?? null;
  },
});

/** Real rank processes, which a test can watch and harm. */
export class Ranks<T> {
  /**
   * By rank, as `Promise.allSettled` gives them, each from its rank's last process. It resolves once every rank has ended,
   * or is paused for good.
   */
  readonly results: Promise<PromiseSettledResult<T>[]>;
  readonly ranks: readonly RankView[];
  /** @internal The ranks that failed, in order. */
  readonly failures: Error[] = [];
  /** @internal */
  onFailure: () => void = ignore;
  private readonly outcomes: PromiseSettledResult<T>[] = [];
  /** The seats whose last process has not been accounted for, and those that `restart` is about to fill. */
  private readonly unsettled = new Set<Seat>();
  private readonly restarting = new Map<Seat, Deferred>();
  private readonly allEnded = new Deferred();
  private readonly throttles: Override[] = [];
  private stranded: RankProcess[] = [];
  private restartsLeft: number;
  private killedFor: string | undefined;

  /** @internal */
  constructor(
    private readonly job: LocalJob,
    private readonly seats: Seat[],
    private readonly rules: Rules,
  ) {
    const { faults, timeoutMs, restarts } = rules;
    this.ranks = seats.map(viewOf);
    this.restartsLeft = restarts;
    for (const { rank, action } of faults) if (action === 'pause') seats[rank].isPaused = true;
    const timeOut = (): void => this.killAll(`timed out after ${seconds(timeoutMs)} (timeoutMs)`);
    const timer = timeoutMs > 0 ? setTimeout(timeOut, Math.min(timeoutMs, MAX_TIMER_MS)) : undefined;
    const stopWatching = watchForStranded(job, (stranded) => {
      this.stranded = stranded;
      this.killAll('could not rejoin, as no rank was left to call grow');
    });
    for (const seat of seats) void this.follow(seat);
    this.results = this.allEnded.promise.then(async () => {
      clearTimeout(timer);
      stopWatching();
      await job.close();
      return this.outcomes;
    });
  }

  output(rank: number): string {
    return this.seat(rank).output;
  }

  exitCode(rank: number): number | null {
    return this.seat(rank).process.exit?.code ?? null;
  }

  kill(rank: number): void {
    this.seat(rank).process.signal('SIGKILL');
  }

  pause(rank: number): void {
    this.seat(rank).process.signal('SIGSTOP');
    this.seat(rank).isPaused = true;
  }

  resume(rank: number): void {
    this.seat(rank).process.signal('SIGCONT');
    this.seat(rank).isPaused = false;
  }

  /** Starts a new process for a rank, which rejoins when the others call `grow`. It first kills one that still runs. */
  async restart(rank: number): Promise<void> {
    const seat = this.seat(rank);
    if (this.unsettled.size === 0 || this.killedFor)
      throw badArgument(`rank ${rank} cannot be restarted, as the job has ended`);
    if (!this.unsettled.has(seat)) return this.replace(seat);
    seat.process.signal('SIGKILL');
    await getOrInsert(this.restarting, seat, () => new Deferred()).promise;
  }

  /** From now on nothing passes between two ranks, as if their cable were cut. Call it once both are past `init`. */
  async cut(a: number, b: number): Promise<void> {
    const [first, second] = [this.seat(a), this.seat(b)];
    await Promise.all([first.change({ type: 'cut', rank: b }), second.change({ type: 'cut', rank: a })]);
  }

  /** Paces the link between two ranks by other figures, in both directions, for the calls from now on. */
  async throttle(a: number, b: number, figures: Throttle): Promise<void> {
    const ends = [this.seat(a), this.seat(b)];
    checkOptions(figures, THROTTLE_OPTIONS, 'throttle');
    const { bandwidthGBps, latencyUs } = figures;
    if (!this.rules.isPaced()) throw badArgument('throttle: the fabric none is not paced; use another, such as a2');
    if (a === b) throw badArgument(`throttle: a link has two ends, and both are rank ${a}`);
    if ((bandwidthGBps ?? latencyUs) === undefined)
      throw badArgument('throttle: give bandwidthGBps, latencyUs or both');
    if (bandwidthGBps !== undefined) check('throttle: bandwidthGBps', bandwidthGBps, POSITIVE_NUMBER);
    if (latencyUs !== undefined) check('throttle: latencyUs', latencyUs, LATENCY);
    const override = { ranks: [a, b], bandwidthGBps, latencyUs };
    this.throttles.push(override);
    await Promise.all(ends.map((end) => end.change({ type: 'throttle', override })));
  }

  /** Resolves once a rank's output holds the text or matches, and rejects if the rank ends first. */
  async waitFor(rank: number, expected: string | RegExp): Promise<string> {
    const seat = this.seat(rank);
    for (;;) {
      const found = findIn(seat.output, expected);
      if (found !== undefined) return found;
      if (!this.unsettled.has(seat))
        throw this.failure(rank, new Error(`${describeExit(seat.process.exit!)} without printing ${show(expected)}`));
      await Promise.race([seat.nextLine(), seat.ended]);
    }
  }

  /** Kills whatever still runs, and waits for it. */
  async stop(): Promise<void> {
    this.killAll('was stopped');
    await this.results;
  }

  private seat(rank: number): Seat {
    if (!this.seats[rank]) throw badArgument(`there is no rank ${show(rank)}; the last is ${this.seats.length - 1}`);
    return this.seats[rank];
  }

  private killAll(reason: string): void {
    this.killedFor ??= reason;
    this.job.signalAll('SIGKILL');
  }

  private replace(seat: Seat): void {
    seat.replace(this.job);
    for (const override of this.throttles) void seat.change({ type: 'throttle', override });
    void this.follow(seat);
  }

  /** A rank whose function has thrown is not replaced by itself, as that would hide the test's failure. */
  private async follow(seat: Seat): Promise<void> {
    this.unsettled.add(seat);
    const ending = await seat.ended;
    const asked = this.restarting.get(seat);
    this.restarting.delete(seat);
    asked?.resolve();
    const isReplaced = !this.killedFor && (asked !== undefined || (!ending.outcome && this.restartsLeft-- > 0));
    // The rank is then as lost as if nothing had replaced it.
    if (!this.stranded.includes(seat.process)) this.outcomes[seat.rank] = this.resultOf(seat, ending, isReplaced);
    if (isReplaced) return this.replace(seat);
    this.unsettled.delete(seat);
    if (this.unsettled.size === 0) this.allEnded.resolve();
    else if (this.areAllStill()) this.reapPaused();
  }

  private resultOf({ rank }: Seat, { exit, outcome }: Ending, isReplaced: boolean): PromiseSettledResult<T> {
    const { killedFor } = this;
    if (outcome?.type === 'returned') return { status: 'fulfilled', value: deserialise(outcome.value) as T };
    const ending = killedFor && exit.signal ? killedFor : `${exit.signal ? 'was ' : ''}${describeExit(exit)}`;
    const error = this.failure(rank, outcome ? revive(outcome.error) : new Error(ending));
    const wasMeant = isReplaced || this.rules.faults.some((fault) => fault.rank === rank);
    if (outcome || !wasMeant || killedFor?.startsWith('timed out')) {
      this.failures.push(error);
      this.onFailure();
    }
    return { status: 'rejected', reason: error };
  }

  /** A test may still resume a rank once the others have ended, so it gets a moment to do that. */
  private reapPaused(): void {
    const reap = (): void => {
      if (this.areAllStill()) this.killAll('was still paused when all others had ended');
    };
    setTimeout(reap, RESUME_MS).unref();
  }

  private areAllStill(): boolean {
    return this.seats.every(({ process, isPaused }) => process.exit || isPaused);
  }

  private failure(rank: number, error: Error): Error {
    const output = this.seats[rank].output.slice(-SHOWN_OUTPUT).trimEnd();
    const frames = error.stack?.split('\n').filter((line) => /^\s+at /.test(line)) ?? [];
    error.message = `rank ${rank}: ${error.message}${output ? `\n--- output of rank ${rank} ---\n${output}\n---` : ''}`;
    error.stack = [`${error.name}: ${error.message}`, ...frames].join('\n');
    return Object.assign(error, { rank });
  }
}

function revive({ name, message, stack, record }: Thrown): Error {
  return Object.assign(record ? fromRecord(record) : Object.assign(new Error(message), { name }), { stack });
}
