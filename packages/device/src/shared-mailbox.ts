// A mailbox between real threads. A port costs microseconds for each message, so the frequent ones, whose fields are all
// numbers, go through a ring in shared memory. The rest, and those that find the ring full, go through a port. Each slot
// of the ring holds its message's serial number, by which the reader merges the two in order.
import { MessageChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { narrowIfWhole } from '@hccl/base';
import type { MailReader, MailWriter } from './mailbox.js';

interface Mail {
  type: string;
}

type NumericField<M> = { [K in keyof M]: M[K] extends number ? K : never }[keyof M];

/** For each type of message that may go through the ring, all its fields. */
export type RingLayouts<T extends Mail> = { [M in T as M['type']]?: readonly NumericField<M>[] };

const SLOTS = 32768;
/** A slot holds the serial number, the index of the message's type, and then its fields. */
const SERIAL = 0;
const TYPE = 1;
const FIRST_FIELD = 2;
const SLOT_LENGTH = 10;

// Indexes into the counters. What one thread writes has a cache line to itself.
const POSTED = 0;
const RING_POSTED = 1;
const RING_READ = 16;
const READER_STATE = 32;
const COUNTERS_BYTES = 192;

// The states of the reader. Asleep, it is in its event loop, and blocked, it is in `Atomics.wait`.
const AWAKE = 0;
const ASLEEP = 1;
const BLOCKED = 2;

/** What one thread needs of a mailbox. */
export interface MailboxEnd {
  counters: Int32Array;
  ring: Float64Array;
  port: MessagePort;
  bell: MessagePort;
}

export function createMailbox(): { writer: MailboxEnd; reader: MailboxEnd } {
  const counters = new Int32Array(new SharedArrayBuffer(COUNTERS_BYTES));
  const ring = new Float64Array(new SharedArrayBuffer(SLOTS * SLOT_LENGTH * Float64Array.BYTES_PER_ELEMENT));
  const ports = new MessageChannel();
  const bells = new MessageChannel();
  counters[READER_STATE] = ASLEEP;
  return {
    writer: { counters, ring, port: ports.port1, bell: bells.port1 },
    reader: { counters, ring, port: ports.port2, bell: bells.port2 },
  };
}

/** Counters wrap round at 32 bits. */
const increment = (counter: number): number => (counter + 1) | 0;
const distance = (from: number, to: number): number => (to - from) | 0;
const slotOf = (counter: number): number => (counter & (SLOTS - 1)) * SLOT_LENGTH;

export class SharedMailWriter<T extends Mail> implements MailWriter<T> {
  private readonly types: string[];
  private readonly fields: string[][];
  private posted = 0;
  private ringPosted = 0;

  constructor(
    private readonly end: MailboxEnd,
    layouts: RingLayouts<T>,
  ) {
    this.types = Object.keys(layouts);
    this.fields = Object.values(layouts) as string[][];
  }

  post(message: T): void {
    const { counters, port } = this.end;
    const type = this.types.indexOf(message.type);
    const hasRoom = distance(Atomics.load(counters, RING_READ), this.ringPosted) < SLOTS;
    if (type >= 0 && hasRoom) this.writeSlot(type, message as unknown as Record<string, number>);
    else port.postMessage(message);
    this.posted = increment(this.posted);
    Atomics.store(counters, POSTED, this.posted);
  }

  wake(): void {
    const { counters, bell } = this.end;
    const state = Atomics.exchange(counters, READER_STATE, AWAKE);
    if (state === ASLEEP) bell.postMessage(0);
    else if (state === BLOCKED) Atomics.notify(counters, READER_STATE);
  }

  private writeSlot(type: number, message: Record<string, number>): void {
    const { counters, ring } = this.end;
    const fields = this.fields[type];
    const at = slotOf(this.ringPosted);
    ring[at + SERIAL] = this.posted;
    ring[at + TYPE] = type;
    for (let i = 0; i < fields.length; i++) ring[at + FIRST_FIELD + i] = message[fields[i]];
    this.ringPosted = increment(this.ringPosted);
    Atomics.store(counters, RING_POSTED, this.ringPosted);
  }
}

export class SharedMailReader<T extends Mail> implements MailReader<T> {
  private readonly types: string[];
  private readonly fields: string[][];
  private read = 0;
  private ringRead = 0;

  constructor(
    private readonly end: MailboxEnd,
    layouts: RingLayouts<T>,
  ) {
    this.types = Object.keys(layouts);
    this.fields = Object.values(layouts) as string[][];
  }

  onBell(action: () => void): void {
    this.end.bell.on('message', action);
  }

  drain(handle: (message: T) => void): boolean {
    const posted = Atomics.load(this.end.counters, POSTED);
    if (posted === this.read) return false;
    while (distance(this.read, posted) > 0) handle(this.take());
    return true;
  }

  sleep(): boolean {
    Atomics.store(this.end.counters, READER_STATE, ASLEEP);
    return Atomics.load(this.end.counters, POSTED) === this.read;
  }

  stayAwake(): void {
    Atomics.store(this.end.counters, READER_STATE, AWAKE);
  }

  block(timeoutMs: number): boolean {
    const { counters } = this.end;
    Atomics.store(counters, READER_STATE, BLOCKED);
    if (Atomics.load(counters, POSTED) === this.read) Atomics.wait(counters, READER_STATE, BLOCKED, timeoutMs);
    return Atomics.load(counters, POSTED) !== this.read;
  }

  keepAlive(alive: boolean): void {
    if (alive) this.end.bell.ref();
    else this.end.bell.unref();
  }

  private take(): T {
    const { counters, ring, port } = this.end;
    const at = slotOf(this.ringRead);
    const isInRing = this.ringRead !== Atomics.load(counters, RING_POSTED) && ring[at + SERIAL] === this.read;
    this.read = increment(this.read);
    if (!isInRing) return receiveMessageOnPort(port)!.message;

    const type = narrowIfWhole(ring[at + TYPE]);
    const fields = this.fields[type];
    const message: Record<string, string | number> = { type: this.types[type] };
    for (let i = 0; i < fields.length; i++) message[fields[i]] = narrowIfWhole(ring[at + FIRST_FIELD + i]);
    this.ringRead = increment(this.ringRead);
    Atomics.store(counters, RING_READ, this.ringRead);
    return message as unknown as T;
  }
}
