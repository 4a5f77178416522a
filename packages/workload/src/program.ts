// Most sources say what each rank does by itself. A program is that, before `interleave` makes one workload of them all.
import { MAIN_STREAM, type WorkloadOp } from './workload.js';

/** Something that several programs do together, such as a send and its receive. */
export interface Meeting {
  /** The nth meeting on a channel in one program is the nth in the others. */
  channel: string;
  /** How many programs take part. */
  parties: number;
  /** Set for a send that is so small that its rank may go on before the receive is made. */
  isEager?: boolean;
}

export interface Action {
  op: WorkloadOp;
  stream: string;
  /** The indexes of the earlier actions that it waits for. That before it on its stream is one of them. */
  after: number[];
  meeting?: Meeting;
  /** Where it is in its source, for messages. */
  place: string;
}

export type ActionOptions = Partial<Omit<Action, 'op'>>;

export class Program {
  readonly actions: Action[] = [];
  private readonly tails = new Map<string, number>();

  /** All of `ranks` run it alike. */
  constructor(readonly ranks: number[]) {}

  /** Gives the action's index. */
  add(op: WorkloadOp, { stream = MAIN_STREAM, after = [], meeting, place = '' }: ActionOptions = {}): number {
    const index = this.actions.length;
    this.actions.push({ op, stream, after: [...new Set([...this.lastOn(stream), ...after])], meeting, place });
    this.tails.set(stream, index);
    return index;
  }

  /** The last action on a stream, as a list to put in `after`. */
  lastOn(stream: string): number[] {
    return this.tails.has(stream) ? [this.tails.get(stream)!] : [];
  }
}

/** Traces and recordings have no finer times than nanoseconds. */
export const roundedUs = (us: number): number => Math.round(1000 * us) / 1000;
