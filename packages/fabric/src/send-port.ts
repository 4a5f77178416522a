// A sender's port, or a shared link: one chunk at a time, with peers taking turns. Idle time earns no credit.
import { firstIndex } from '@hccl/base';

/** Times closer than this are a tie, so that rounding never decides an order. */
export const TIE_MS = 1e-6;

/** Must run each action once its time has come, earliest first, and give it that time. */
export type Scheduler = (time: number, action: (time: number) => void) => void;

/** Sends chunks to one peer, and tells them apart by numbers of its own. */
export interface Sender {
  /** How far round the ranks its receiver is, which sets the order of turns. */
  readonly distance: number;
  /** Asked when a chunk's turn has come: how long it holds the port before it leaves. */
  takeSetupMs(chunk: number): number;
  /** The chunk leaves from `start` to `end`. */
  departed(start: number, end: number, chunk: number): void;
}

interface Waiting {
  sender: Sender;
  chunk: number;
  readyAt: number;
  /** How long it holds the port. */
  holdMs: number;
  previous: Waiting | undefined;
  next: Waiting | undefined;
}

/** The chunks for one peer, by `readyAt`. */
interface PeerQueue {
  distance: number;
  first: Waiting;
  last: Waiting;
}

function insert(queue: PeerQueue, waiting: Waiting): void {
  let previous: Waiting | undefined = queue.last;
  while (previous && previous.readyAt > waiting.readyAt + TIE_MS) previous = previous.previous;
  const next = previous ? previous.next : queue.first;
  waiting.previous = previous;
  waiting.next = next;
  if (previous) previous.next = waiting;
  else queue.first = waiting;
  if (next) next.previous = waiting;
  else queue.last = waiting;
}

export class SendPort {
  /** The time of the departure for which a timer is set. */
  private booked = Infinity;
  private freeAt = -Infinity;
  /** The distance of the peer that had the last turn. */
  private lastServed = 0;
  /** For each peer with chunks waiting, by distance. */
  private readonly queues: PeerQueue[] = [];

  constructor(private readonly at: Scheduler) {}

  add(sender: Sender, chunk: number, readyAt: number, holdMs: number): void {
    const { queues } = this;
    const { distance } = sender;
    const waiting = { sender, chunk, readyAt, holdMs, previous: undefined, next: undefined };
    const at = this.firstBeyond(distance - 1);
    if (at === queues.length) queues.push({ distance, first: waiting, last: waiting });
    else if (queues[at].distance === distance) insert(queues[at], waiting);
    else queues.splice(at, 0, { distance, first: waiting, last: waiting });
    if (this.booked > this.freeAt && readyAt < this.booked) this.book();
  }

  drop(isUnwanted: (sender: Sender) => boolean): void {
    this.booked = Infinity;
    for (const queue of this.queues.splice(0)) {
      for (let each: Waiting | undefined = queue.first; each; each = each.next)
        if (!isUnwanted(each.sender)) this.add(each.sender, each.chunk, each.readyAt, each.holdMs);
    }
  }

  private firstBeyond(distance: number): number {
    const { queues } = this;
    if (queues.length === 0 || queues[0].distance > distance) return 0;
    return firstIndex(queues, (queue) => queue.distance > distance);
  }

  /** Sets a timer for the next departure. */
  private book(): void {
    const { queues, freeAt } = this;
    let earliest = Infinity;
    for (let i = queues.length - 1; i >= 0 && earliest > freeAt; i--)
      earliest = Math.min(earliest, queues[i].first.readyAt);
    const time = Math.max(earliest, freeAt);
    if (time >= this.booked) return;
    this.booked = time;
    // Chunks that become ready at this same time must be in the queue by then, whichever way their times were rounded.
    this.at(time + TIE_MS, this.sendNext);
  }

  /** Sends the chunk whose turn it is. A timer that an earlier booking has overtaken does nothing. */
  private readonly sendNext = (timerAt: number): void => {
    const { queues, booked: time } = this;
    if (timerAt !== time + TIE_MS) return;
    const wasIdle = time > this.freeAt + TIE_MS;
    let at = wasIdle ? 0 : this.firstBeyond(this.lastServed) % queues.length;
    while (queues[at].first.readyAt > timerAt) at = (at + 1) % queues.length;
    const { sender, chunk, holdMs, next } = queues[at].first;
    if (next) {
      queues[at].first = next;
      next.previous = undefined;
    } else if (at === queues.length - 1) queues.pop();
    else queues.splice(at, 1);
    const start = time + sender.takeSetupMs(chunk);
    this.booked = Infinity;
    this.lastServed = sender.distance;
    this.freeAt = start + holdMs;
    sender.departed(start, this.freeAt, chunk);
    this.book();
  };
}
