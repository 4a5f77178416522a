// The pacing function. The engine runs it against the clock and the simulator without one, so the two cannot drift.
import { firstIndex, obtain } from '@hccl/base';

/** Times closer than this are a tie, so that rounding never decides an order. */
const TIE = 1e-6;

export interface Departure {
  /** How far round the ranks its peer is from the sender, which sets the order of turns. */
  distance: number;
  readyAt: number;
  /** How long it holds the sender's port. */
  sendMs: number;
  depart(time: number): void;
}

/** A sender's port: one chunk at a time, with peers taking turns. Idle time earns no credit. */
class SendPort {
  /** The departure that is on the agenda. */
  booked = Infinity;
  private freeAt = -Infinity;
  private lastServed = 0;
  /** Only peers with chunks waiting, by distance. Each queue is by `readyAt`. */
  private readonly queues: Departure[][] = [];

  add(chunk: Departure): void {
    const at = firstIndex(this.queues, ([head]) => head.distance >= chunk.distance);
    const queue = this.queues[at];
    if (queue?.[0].distance !== chunk.distance) this.queues.splice(at, 0, [chunk]);
    else
      queue.splice(
        firstIndex(queue, ({ readyAt }) => readyAt > chunk.readyAt + TIE),
        0,
        chunk,
      );
  }

  /** When the next chunk leaves; Infinity if none waits. */
  nextDeparture(): number {
    let earliest = Infinity;
    for (const [head] of this.queues) earliest = Math.min(earliest, head.readyAt);
    return Math.max(earliest, this.freeAt);
  }

  /** Takes the chunk whose turn it is at `departure`, which must be `nextDeparture()`. */
  take(departure: number): Departure {
    const { queues } = this;
    if (departure > this.freeAt + TIE) this.lastServed = 0;
    let at = firstIndex(queues, ([head]) => head.distance > this.lastServed) % queues.length;
    while (queues[at][0].readyAt > departure + TIE) at = (at + 1) % queues.length;
    const chunk = queues[at].shift()!;
    if (queues[at].length === 0) queues.splice(at, 1);
    this.lastServed = chunk.distance;
    this.freeAt = departure + chunk.sendMs;
    return chunk;
  }

  drop(unwanted: (chunk: Departure) => boolean): void {
    const kept = this.queues.splice(0).map((queue) => queue.filter((chunk) => !unwanted(chunk)));
    this.queues.push(...kept.filter((queue) => queue.length > 0));
  }
}

export interface Arrival {
  /** How far round the ranks this receiver is from the sender. The nearest wins a tie. */
  distance: number;
  /** When its first byte reaches the port: its departure plus the latency. */
  headAt: number;
  sendMs: number;
  receiveMs: number;
  arrive(time: number): void;
}

/** The soonest that a chunk can have arrived. By then every chunk ahead of it is known. */
const soonest = (chunk: Arrival): number => chunk.headAt + Math.max(chunk.sendMs, chunk.receiveMs);

const REMEMBERED_GAPS = 64;

/** A receiver's port: chunks pass in the order in which they reach it, whatever the order in which they were read. */
class ReceivePort {
  private readonly waiting: Arrival[] = [];
  /** Idle spans, in order. The last never ends. */
  private readonly idle = [{ from: -Infinity, to: Infinity }];

  add(chunk: Arrival): void {
    const behind = (other: Arrival): boolean =>
      other.headAt > chunk.headAt + TIE || (other.headAt >= chunk.headAt - TIE && other.distance > chunk.distance);
    this.waiting.splice(firstIndex(this.waiting, behind), 0, chunk);
  }

  /** Works out the arrival of `last` and of every chunk ahead of it. Call it at `soonest(last)`. */
  settle(last: Arrival): void {
    for (const chunk of this.waiting.splice(0, this.waiting.indexOf(last) + 1)) {
      chunk.arrive(Math.max(soonest(chunk), this.occupy(chunk.headAt, chunk.receiveMs)));
    }
  }

  /** Uses up `duration` of idle time after `start`, so a chunk that was read late can still fill an earlier gap. */
  private occupy(start: number, duration: number): number {
    const { idle } = this;
    if (idle.length > REMEMBERED_GAPS) idle.shift();
    for (let at = firstIndex(idle, ({ to }) => to > start), left = duration; ;) {
      const { from, to } = idle[at];
      const begin = Math.max(from, start);
      const end = Math.min(to, begin + left);
      const rest = [
        { from, to: begin },
        { from: end, to },
      ].filter((span) => span.to > span.from + TIE);
      idle.splice(at, 1, ...rest);
      left -= end - begin;
      if (end < to || left <= TIE) return end;
      at += rest.length;
    }
  }
}

/** The ports of one rank. `at` must run each action once its time has come, earliest first. */
export class Ports {
  private readonly sending = new Map<number, SendPort>();
  private readonly receiving = new Map<number, ReceivePort>();

  constructor(private readonly at: (time: number, action: () => void) => void) {}

  send(key: number, chunk: Departure): void {
    const port = obtain(this.sending, key, () => new SendPort());
    port.add(chunk);
    this.book(port);
  }

  receive(key: number, chunk: Arrival): void {
    const port = obtain(this.receiving, key, () => new ReceivePort());
    port.add(chunk);
    this.at(soonest(chunk), () => port.settle(chunk));
  }

  /** Takes chunks out of the queues, so that a failed call holds no port. */
  drop(unwanted: (chunk: Departure) => boolean): void {
    for (const port of this.sending.values()) {
      port.drop(unwanted);
      port.booked = Infinity;
      this.book(port);
    }
  }

  private book(port: SendPort): void {
    const time = port.nextDeparture();
    if (time >= port.booked) return;
    port.booked = time;
    this.at(time, () => {
      if (port.booked !== time) return;
      port.booked = Infinity;
      port.take(time).depart(time);
      this.book(port);
    });
  }
}
