// A sender's port, or a shared link: one chunk at a time, with peers taking turns. Idle time earns no credit.
import { firstIndex } from '@hccl/base';

/** Times closer than this are a tie, so that rounding never decides an order. */
export const TIE_MS = 1e-6;

export interface QueuedChunk {
  /** How far round the ranks its receiver is from its sender, which sets the order of turns. */
  readonly distance: number;
  /** Asked when its turn has come: how long it holds the port before it leaves. */
  takeSetupMs(): number;
  /** It leaves from `start` to `end`. */
  departed(start: number, end: number): void;
}

interface Departure {
  chunk: QueuedChunk;
  readyAt: number;
  /** How long it holds the port. */
  sendMs: number;
}

export class SendPort {
  /** The time of the departure for which a timer is set. */
  booked = Infinity;
  private freeAt = -Infinity;
  /** The distance of the peer that had the last turn. */
  private lastServed = 0;
  /** A queue for each peer with chunks waiting, by distance. Each queue is by `readyAt`. */
  private queues: Departure[][] = [];

  add(chunk: QueuedChunk, readyAt: number, sendMs: number): void {
    const departure = { chunk, readyAt, sendMs };
    const at = firstIndex(this.queues, (queue) => queue[0].chunk.distance >= chunk.distance);
    const queue = this.queues[at];
    if (queue?.[0].chunk.distance === chunk.distance) {
      let place = queue.length;
      for (; place > 0 && queue[place - 1].readyAt > readyAt + TIE_MS; place--) queue[place] = queue[place - 1];
      queue[place] = departure;
    } else {
      this.queues.splice(at, 0, [departure]);
    }
  }

  /** When the next chunk leaves; Infinity if none waits. */
  nextDeparture(): number {
    let earliest = Infinity;
    for (const queue of this.queues) earliest = Math.min(earliest, queue[0].readyAt);
    return Math.max(earliest, this.freeAt);
  }

  /** Sends the chunk whose turn it is at `time`, which must be `nextDeparture()`. */
  sendNext(time: number): void {
    const { queues } = this;
    const wasIdle = time > this.freeAt + TIE_MS;
    if (wasIdle) this.lastServed = 0;
    let at = firstIndex(queues, (queue) => queue[0].chunk.distance > this.lastServed) % queues.length;
    while (queues[at][0].readyAt > time + TIE_MS) at = (at + 1) % queues.length;
    const { chunk, sendMs } = queues[at].shift()!;
    if (queues[at].length === 0) queues.splice(at, 1);
    this.lastServed = chunk.distance;
    const start = time + chunk.takeSetupMs();
    this.freeAt = start + sendMs;
    chunk.departed(start, this.freeAt);
  }

  drop(isUnwanted: (chunk: QueuedChunk) => boolean): void {
    const kept = this.queues.map((queue) => queue.filter(({ chunk }) => !isUnwanted(chunk)));
    this.queues = kept.filter((queue) => queue.length > 0);
  }
}
