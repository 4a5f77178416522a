// What links need of the thread that they run on.
import type { Clock } from '@hccl/base';
import type { Transport } from './transport/transport.js';

/** The clock and the transport, which are all that a control connection needs. */
export interface Networking {
  readonly clock: Clock;
  readonly transport: Transport;
}

/** Device memory, in which all payloads lie. */
export interface LinkMemory {
  readonly buffer: ArrayBufferLike;
  /** Where all links read to, one at a time. */
  readonly inbox: { address: number; bytes: number };
  /** Space that is free between events. */
  readonly workspace: { address: number; bytes: number };
  copy(to: number, from: number, bytes: number): void;
  allocate(bytes: number): number;
  /** Undefined if the device is full, or nearly. */
  tryAllocate(bytes: number): number | undefined;
  free(address: number, bytes: number): void;
}

export interface LinkContext extends Networking {
  readonly memory: LinkMemory;
  readonly loop: {
    /** Asks for a call of `flush` before the thread next sleeps. */
    flushSoon(link: { flush(): void }): void;
    /** A link calls it after each event, so that the thread does all that the event has made possible. */
    turn(): void;
  };
}
