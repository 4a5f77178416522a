// The handle that `startRanks` gives.
import { type EventEmitter, once } from 'node:events';
import { badArgument, fromRecord, ignore, MAX_TIMER_MS, seconds, show } from '@hccl/base';
import { describeExit } from './diagnosis.js';
import type { LocalJob } from './local-job.js';
import type { Exit, RankProcess } from './rank-process.js';
import type { FromRank, Thrown, ToRank } from './testing-protocol.js';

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

/** Real rank processes, which a test can watch and harm. */
export class Ranks<T> {
  /** By rank, as `Promise.allSettled` gives them. It resolves once every rank has ended, or is paused for good. */
  readonly results: Promise<PromiseSettledResult<T>[]>;
  readonly ranks: readonly RankView[];
  /** @internal The ranks that failed, in order. */
  readonly failures: Error[] = [];
  /** @internal Emits `failure`, `line` and `cut`. */
  readonly events: EventEmitter;
  private readonly processes: RankProcess[];
  private readonly paused = new Set<number>();
  private killedFor: string | undefined;

  /** @internal */
  constructor(
    job: LocalJob,
    private readonly outputs: string[],
    events: EventEmitter,
    private readonly faults: readonly Fault[],
    timeoutMs: number,
  ) {
    this.events = events;
    this.processes = job.processes;
    this.ranks = job.processes.map((each) => ({
      pid: each.child.pid!,
      get output(): string {
        return outputs[each.rank];
      },
      get exitCode(): number | null {
        return each.exit?.code ?? null;
      },
      get signal(): NodeJS.Signals | null {
        return each.exit?.signal ?? null;
      },
    }));
    for (const { rank, action } of faults) if (action === 'pause') this.paused.add(rank);
    const timer =
      timeoutMs > 0
        ? setTimeout(
            () => this.killAll(`timed out after ${seconds(timeoutMs)} (timeoutMs)`),
            Math.min(timeoutMs, MAX_TIMER_MS),
          )
        : undefined;
    this.results = Promise.allSettled(job.processes.map((each) => this.follow(each))).finally(() => {
      clearTimeout(timer);
      return job.close();
    });
  }

  output(rank: number): string {
    return this.outputs[this.process(rank).rank];
  }

  exitCode(rank: number): number | null {
    return this.process(rank).exit?.code ?? null;
  }

  kill(rank: number): void {
    this.process(rank).signal('SIGKILL');
  }

  pause(rank: number): void {
    this.process(rank).signal('SIGSTOP');
    this.paused.add(rank);
  }

  resume(rank: number): void {
    this.process(rank).signal('SIGCONT');
    this.paused.delete(rank);
  }

  /** From now on nothing passes between two ranks, as if their cable were cut. Call it once both are past `init`. */
  async cut(a: number, b: number): Promise<void> {
    const ends = [this.process(a), this.process(b)];
    await Promise.all(
      ends.map((end, i) => {
        send(end, { type: 'cut', rank: ends[1 - i].rank });
        return Promise.race([once(this.events, `cut ${end.rank}`), end.ended]);
      }),
    );
  }

  /** Resolves once a rank's output holds the text or matches, and rejects if the rank ends first. */
  async waitFor(rank: number, expected: string | RegExp): Promise<string> {
    const { ended } = this.process(rank);
    let exit: Exit | void = undefined;
    for (;;) {
      const found = findIn(this.outputs[rank], expected);
      if (found !== undefined) return found;
      if (exit) throw this.failure(rank, new Error(`${describeExit(exit)} without printing ${show(expected)}`));
      exit = await Promise.race([once(this.events, `line ${rank}`).then(ignore), ended]);
    }
  }

  /** Kills whatever still runs, and waits for it. */
  async stop(): Promise<void> {
    this.killAll('was stopped');
    await this.results;
  }

  private process(rank: number): RankProcess {
    if (!this.processes[rank])
      throw badArgument(`there is no rank ${show(rank)}; the last is ${this.processes.length - 1}`);
    return this.processes[rank];
  }

  private killAll(reason: string): void {
    this.killedFor ??= reason;
    for (const each of this.processes) each.signal('SIGKILL');
  }

  private async follow(each: RankProcess): Promise<T> {
    const { rank } = each;
    let outcome: FromRank | undefined;
    each.child.on('message', (message: FromRank) =>
      message.type === 'cut' ? this.events.emit(`cut ${rank}`) : (outcome = message),
    );
    const exit = await each.ended;
    const killedFor = this.killedFor;
    if (this.areAllStill()) this.reapPaused();
    if (outcome?.type === 'returned') return outcome.value as T;
    const ending = killedFor && exit.signal ? killedFor : `${exit.signal ? 'was ' : ''}${describeExit(exit)}`;
    const error = this.failure(rank, outcome?.type === 'threw' ? revive(outcome.error) : new Error(ending));
    if (outcome || !this.faults.some((fault) => fault.rank === rank) || killedFor?.startsWith('timed out')) {
      this.failures.push(error);
      this.events.emit('failure');
    }
    throw error;
  }

  /** A test may still resume a rank once the others have ended, so it gets a moment to do that. */
  private reapPaused(): void {
    const reap = (): void => {
      if (this.areAllStill()) this.killAll('was still paused when all others had ended');
    };
    setTimeout(reap, RESUME_MS).unref();
  }

  private areAllStill(): boolean {
    return this.processes.every((each) => each.exit || this.paused.has(each.rank));
  }

  private failure(rank: number, error: Error): Error {
    const output = this.outputs[rank].slice(-SHOWN_OUTPUT).trimEnd();
    const frames = error.stack?.split('\n').filter((line) => /^\s+at /.test(line)) ?? [];
    error.message = `rank ${rank}: ${error.message}${output ? `\n--- output of rank ${rank} ---\n${output}\n---` : ''}`;
    error.stack = [`${error.name}: ${error.message}`, ...frames].join('\n');
    return Object.assign(error, { rank });
  }
}

function revive({ name, message, stack, record }: Thrown): Error {
  return Object.assign(record ? fromRecord(record) : Object.assign(new Error(message), { name }), { stack });
}

/** A rank that has died is reported by its exit. */
export const send = (to: RankProcess, message: ToRank): void => void to.child.send(message, () => {});
