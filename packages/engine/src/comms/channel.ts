import { IdMap } from '@hccl/base';
import type { Facts } from '../spec.js';

/** What a channel must know of a call. */
export interface Numbered {
  readonly seq: number;
  readonly started: boolean;
  readonly signature: Facts;
  readonly digest: number;
}

const RECORDED_CALLS = 64;

/**
 * Calls that all their ranks number alike: a communicator's collectives, or its transfers from one rank to another.
 * It doubles as the flight recorder, keeping the last calls that ended.
 */
export class Channel<T extends Numbered> {
  /** Calls count from 1. */
  issued = 0;
  readonly pending = new IdMap<T>();
  private readonly recent: T[] = [];

  constructor(
    /** On the wire. */
    readonly id: number,
    /** The sender and receiver, in world ranks; null for collectives. */
    readonly pair: [number, number] | null,
  ) {}

  /** The first and last number of each run of calls that have started. Those on different streams overtake each other. */
  get started(): [number, number][] {
    const gaps = this.pending.values().flatMap(({ started, seq }) => (started ? [] : seq));
    return [...gaps, this.issued + 1]
      .map((gap, i): [number, number] => [i === 0 ? 1 : gaps[i - 1] + 1, gap - 1])
      .filter(([first, last]) => first <= last);
  }

  find(seq: number): T | undefined {
    const recorded = this.recent[seq % RECORDED_CALLS];
    return this.pending.get(seq) ?? (recorded?.seq === seq ? recorded : undefined);
  }

  end(call: T): void {
    this.pending.take(call.seq);
    this.recent[call.seq % RECORDED_CALLS] = call;
  }
}
