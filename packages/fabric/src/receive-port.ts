// A receiver's port. Chunks pass it in the order in which they reach it, whatever the order in which they were read.
import { type Scheduler, TIE_MS } from './send-port.js';

/** Receives chunks from one peer, and tells them apart by numbers of its own. */
export interface Receiver {
  /** How far round the ranks it is from its sender. The nearest wins a tie. */
  readonly distance: number;
  arrived(time: number, chunk: number): void;
}

export interface Arrival {
  receiver: Receiver;
  chunk: number;
  /** When its first byte reaches the port: its departure plus the latency. */
  headAt: number;
  /** When its last byte would, if it met no other chunk. By then every chunk ahead of it is known. */
  soonestAt: number;
  /** How long it holds the port. */
  holdMs: number;
}

const REMEMBERED_GAPS = 64;

function isBehind(one: Arrival, other: Arrival): boolean {
  if (one.headAt > other.headAt + TIE_MS) return true;
  return one.headAt >= other.headAt - TIE_MS && one.receiver.distance > other.receiver.distance;
}

export class ReceivePort {
  private readonly waiting: Arrival[] = [];
  private freeAt = -Infinity;
  /** The start and the end of each idle span before that, in order. */
  private readonly gaps: number[] = [];

  constructor(private readonly at: Scheduler) {}

  add(arrival: Arrival): void {
    const { waiting } = this;
    // Most chunks are behind all that wait.
    let place = waiting.length;
    for (; place > 0 && isBehind(waiting[place - 1], arrival); place--) waiting[place] = waiting[place - 1];
    waiting[place] = arrival;
    this.at(arrival.soonestAt, this.settle);
  }

  /** Works out the arrival of the chunk that is due, and of every chunk ahead of it. */
  private readonly settle = (time: number): void => {
    const { waiting } = this;
    let last = 0;
    while (last < waiting.length && waiting[last].soonestAt !== time) last++;
    if (last === waiting.length) return;
    for (; last >= 0; last--) {
      const { receiver, chunk, headAt, soonestAt, holdMs } = waiting.shift()!;
      receiver.arrived(Math.max(soonestAt, this.occupy(headAt, holdMs)), chunk);
    }
  };

  /**
   * Uses up `duration` of idle time after `start`, and gives its end. A busy rank may read a chunk after later ones
   * have passed, and that delay is the machine's, not the fabric's. So such a chunk may still fill an earlier gap.
   */
  private occupy(start: number, duration: number): number {
    const { gaps } = this;
    if (gaps.length > 4 * REMEMBERED_GAPS) gaps.splice(0, 2 * REMEMBERED_GAPS);
    let at = gaps.length;
    while (at > 0 && gaps[at - 1] > start) at -= 2;
    let left = duration;
    while (at < gaps.length) {
      const [from, to] = [gaps[at], gaps[at + 1]];
      const begin = Math.max(from, start);
      const end = Math.min(to, begin + left);
      const stillIdle = [...(begin > from + TIE_MS ? [from, begin] : []), ...(to > end + TIE_MS ? [end, to] : [])];
      gaps.splice(at, 2, ...stillIdle);
      left -= end - begin;
      if (end < to || left <= TIE_MS) return end;
      at += stillIdle.length;
    }
    const begin = Math.max(this.freeAt, start);
    if (begin > this.freeAt + TIE_MS) gaps.push(this.freeAt, begin);
    return (this.freeAt = begin + left);
  }
}
