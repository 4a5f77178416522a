// A mailbox between real threads. A port costs microseconds for each message, so the frequent ones, whose fields are all
// numbers, go through a ring in shared memory. The rest, and those that find the ring full, go through a port. Each slot
// of the ring holds its message's serial number, by which the reader merges the two in order.
import { MessageChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import type { MailReader, MailWriter } from './mailbox.js';

/** Puts a message in nine numbers from `at` on, and takes it out again. */
export interface RingCodec<T> {
  /** Gives false for a message that does not fit. */
  write(ring: Float64Array, at: number, message: T): boolean;
  read(ring: Float64Array, at: number): T;
}

const SLOTS = 32768;
/** A slot holds the serial number, and then the message. */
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

// Counters wrap round at 32 bits, hence each `| 0`.

export class SharedMailWriter<T> implements MailWriter<T> {
  private posted = 0;
  private ringPosted = 0;

  constructor(
    private readonly end: MailboxEnd,
    private readonly codec: RingCodec<T>,
  ) {}

  post(message: T): void {
    const { counters, ring, port } = this.end;
    const { ringPosted } = this;
    const at = (ringPosted & (SLOTS - 1)) * SLOT_LENGTH;
    const hasRoom = ((ringPosted - Atomics.load(counters, RING_READ)) | 0) < SLOTS;
    if (hasRoom && this.codec.write(ring, at + 1, message)) {
      ring[at] = this.posted;
      Atomics.store(counters, RING_POSTED, (this.ringPosted = (ringPosted + 1) | 0));
    } else port.postMessage(message);
    Atomics.store(counters, POSTED, (this.posted = (this.posted + 1) | 0));
  }

  wake(): void {
    const { counters, bell } = this.end;
    const state = Atomics.exchange(counters, READER_STATE, AWAKE);
    if (state === ASLEEP) bell.postMessage(0);
    else if (state === BLOCKED) Atomics.notify(counters, READER_STATE);
  }
}

export class SharedMailReader<T> implements MailReader<T> {
  private read = 0;
  private ringRead = 0;

  constructor(
    private readonly end: MailboxEnd,
    private readonly codec: RingCodec<T>,
  ) {}

  onBell(action: () => void): void {
    this.end.bell.on('message', action);
  }

  drain(handle: (message: T) => void): boolean {
    const posted = Atomics.load(this.end.counters, POSTED);
    if (posted === this.read) return false;
    while (((posted - this.read) | 0) > 0) handle(this.take());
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
    const { read, ringRead } = this;
    const at = (ringRead & (SLOTS - 1)) * SLOT_LENGTH;
    this.read = (read + 1) | 0;
    if (ringRead === Atomics.load(counters, RING_POSTED) || ring[at] !== read)
      return receiveMessageOnPort(port)!.message;
    const message = this.codec.read(ring, at + 1);
    Atomics.store(counters, RING_READ, (this.ringRead = (ringRead + 1) | 0));
    return message;
  }
}
