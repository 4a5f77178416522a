// A one-way queue between two threads. Records of numbers go through shared memory, and cost no system call while the
// reader is awake. Objects, and records that find the ring full, go through a port. The reader gets both in order.
import { MessageChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads';

const SLOTS = 32768;
const FIELDS = 10;
const SERIAL = FIELDS - 1;
// Each counter has a cache line to itself.
const [POSTED, RING_POSTED, RING_READ, ASLEEP] = [0, 1, 16, 32];

export interface MailboxEnd {
  counters: Int32Array;
  ring: Float64Array;
  objects: MessagePort;
  bell: MessagePort;
}

export function createMailbox(): [MailboxEnd, MailboxEnd] {
  const counters = new Int32Array(new SharedArrayBuffer(192));
  const ring = new Float64Array(new SharedArrayBuffer(SLOTS * FIELDS * 8));
  const [objects, bell] = [new MessageChannel(), new MessageChannel()];
  counters[ASLEEP] = 1;
  return [
    { counters, ring, objects: objects.port1, bell: bell.port1 },
    { counters, ring, objects: objects.port2, bell: bell.port2 },
  ];
}

export class MailWriter<T extends object> {
  private posted = 0;
  private ringPosted = 0;

  constructor(private readonly end: MailboxEnd) {}

  post(
    kind: number,
    id: number,
    a: number = 0,
    b: number = 0,
    c: number = 0,
    d: number = 0,
    e: number = 0,
    f: number = 0,
  ): void {
    const { counters, ring } = this.end;
    if (((this.ringPosted - Atomics.load(counters, RING_READ)) | 0) === SLOTS) {
      this.end.objects.postMessage([kind, id, a, b, c, d, e, f]);
    } else {
      const at = (this.ringPosted & (SLOTS - 1)) * FIELDS;
      ring[at] = kind;
      ring[at + 1] = id;
      ring[at + 2] = a;
      ring[at + 3] = b;
      ring[at + 4] = c;
      ring[at + 5] = d;
      ring[at + 6] = e;
      ring[at + 7] = f;
      ring[at + SERIAL] = this.posted;
      Atomics.store(counters, RING_POSTED, (this.ringPosted = (this.ringPosted + 1) | 0));
    }
    this.count();
  }

  postObject(message: T): void {
    this.end.objects.postMessage(message);
    this.count();
  }

  /** Wakes the reader, unless it is awake. */
  ring(): void {
    if (Atomics.compareExchange(this.end.counters, ASLEEP, 1, 0) === 1) this.end.bell.postMessage(0);
  }

  private count(): void {
    Atomics.store(this.end.counters, POSTED, (this.posted = (this.posted + 1) | 0));
  }
}

export interface MailHandler<T> {
  /** The record's kind is at `fields[at]`, and its other fields follow. */
  record(fields: Float64Array, at: number): void;
  object(message: T): void;
}

export class MailReader<T extends object> {
  private read = 0;
  private ringRead = 0;

  constructor(
    private readonly end: MailboxEnd,
    private readonly handler: MailHandler<T>,
    onBell: () => void,
  ) {
    end.bell.on('message', onBell);
  }

  /** Handles all that has been posted, and says whether there was anything. */
  drain(): boolean {
    const { counters, ring, objects } = this.end;
    const posted = Atomics.load(counters, POSTED);
    if (posted === this.read) return false;
    while (this.read !== posted) {
      const at = (this.ringRead & (SLOTS - 1)) * FIELDS;
      const inRing = this.ringRead !== Atomics.load(counters, RING_POSTED) && ring[at + SERIAL] === this.read;
      this.read = (this.read + 1) | 0;
      if (inRing) {
        this.handler.record(ring, at);
        Atomics.store(counters, RING_READ, (this.ringRead = (this.ringRead + 1) | 0));
      } else {
        const { message } = receiveMessageOnPort(objects)!;
        if (Array.isArray(message)) this.handler.record(Float64Array.from(message), 0);
        else this.handler.object(message);
      }
    }
    return true;
  }

  /** Asks for the bell from now on. False if something has come meanwhile, which the caller must drain. */
  sleep(): boolean {
    Atomics.store(this.end.counters, ASLEEP, 1);
    return Atomics.load(this.end.counters, POSTED) === this.read;
  }

  /** Says that the reader polls, and needs no bell. */
  stayAwake(): void {
    Atomics.store(this.end.counters, ASLEEP, 0);
  }

  keepAlive(alive: boolean): void {
    if (alive) this.end.bell.ref();
    else this.end.bell.unref();
  }
}
