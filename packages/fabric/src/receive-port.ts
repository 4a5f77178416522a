// A receiver's port. Chunks pass it in the order in which they reach it, whatever the order in which they were read.
import { firstIndex } from '@hccl/base';
import type { Load } from './route.js';
import { TIE_MS } from './send-port.js';

export interface InboundChunk extends Load {
  /** How far round the ranks its receiver is from its sender. The nearest wins a tie. */
  readonly distance: number;
  arrived(time: number): void;
}

export interface Arrival {
  chunk: InboundChunk;
  /** When its first byte reaches the port: its departure plus the latency. */
  headAt: number;
  /** When its last byte would, if it met no other chunk. By then every chunk ahead of it is known. */
  soonestAt: number;
  /** How long it holds the port. */
  receiveMs: number;
}

const REMEMBERED_GAPS = 64;

function isBehind(one: Arrival, other: Arrival): boolean {
  if (one.headAt > other.headAt + TIE_MS) return true;
  return one.headAt >= other.headAt - TIE_MS && one.chunk.distance > other.chunk.distance;
}

export class ReceivePort {
  private readonly waiting: Arrival[] = [];
  /** Idle spans, in order. The last never ends. */
  private readonly idle = [{ from: -Infinity, to: Infinity }];

  add(arrival: Arrival): void {
    const { waiting } = this;
    // Most chunks are behind all that wait.
    let place = waiting.length;
    for (; place > 0 && isBehind(waiting[place - 1], arrival); place--) waiting[place] = waiting[place - 1];
    waiting[place] = arrival;
  }

  /** Works out the arrival of `last` and of every chunk ahead of it. Call it at `last.soonestAt`. */
  settle(last: Arrival): void {
    for (let count = this.waiting.indexOf(last) + 1; count > 0; count--) {
      const { chunk, headAt, soonestAt, receiveMs } = this.waiting.shift()!;
      chunk.arrived(Math.max(soonestAt, this.occupy(headAt, receiveMs)));
    }
  }

  /**
   * Uses up `duration` of idle time after `start`, and gives its end. A busy rank may read a chunk after later ones
   * have passed, and that delay is the machine's, not the fabric's. So such a chunk may still fill an earlier gap.
   */
  private occupy(start: number, duration: number): number {
    const { idle } = this;
    if (idle.length > REMEMBERED_GAPS) idle.shift();
    const open = idle[idle.length - 1];
    // Nearly always, it comes after all others.
    if (idle.length === 1 || idle[idle.length - 2].to <= start) {
      const begin = Math.max(open.from, start);
      if (begin > open.from + TIE_MS) {
        open.to = begin;
        idle.push({ from: begin + duration, to: Infinity });
      } else open.from = begin + duration;
      return begin + duration;
    }
    let at = firstIndex(idle, ({ to }) => to > start);
    let left = duration;
    for (;;) {
      const { from, to } = idle[at];
      const begin = Math.max(from, start);
      const end = Math.min(to, begin + left);
      const stillIdle = [
        { from, to: begin },
        { from: end, to },
      ].filter((span) => span.to > span.from + TIE_MS);
      idle.splice(at, 1, ...stillIdle);
      left -= end - begin;
      if (end < to || left <= TIE_MS) return end;
      at += stillIdle.length;
    }
  }
}
