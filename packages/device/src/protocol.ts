// What the host and the device thread say to each other.
import type { ErrorRecord } from '@hccl/base';
import type { MailboxEnd } from './mailbox.js';

export interface DeviceStart {
  memory: WebAssembly.Memory;
  frontiers: Int32Array;
  commands: MailboxEnd;
  notices: MailboxEnd;
}

/** Records from the host. Each has the op's id, and the first two then have the id of the op before it. */
export const MARK = 0; // then: a second op to wait for, whether it ends a failure's reach
export const CALL = 1; // then: fields that the runtime defines
export const STAGED = 2; // then: send address, receive address

/** Records from the device. */
export const DONE = 0; // then: the time
export const STAGE = 1; // then: the round whose data the host must stage

export interface KernelLaunch {
  url: string;
  exportName: string;
  grid: number;
  block: number;
  sharedBytes: number;
  args: unknown[];
}

export interface Transfer {
  /** Both -1 if the host must do the copying. */
  to: number;
  from: number;
  bytes: number;
  /** The direction of the host link that it queues for, if any. */
  way: 'inbound' | 'outbound' | undefined;
  /** In wall time. */
  wireMs: number;
  latencyMs: number;
}

export type OpCommand =
  | { type: 'join'; others: number[] }
  | { type: 'gate' }
  | { type: 'hold'; until: number }
  | { type: 'copy'; transfer: Transfer }
  | { type: 'launch'; launch: KernelLaunch };

export type Command =
  | (OpCommand & { id: number; after: number })
  /** The ops whose results the next op uses. */
  | { type: 'needs'; ids: readonly number[] }
  /** In place of a STAGED record. */
  | { type: 'unstaged'; id: number; error: ErrorRecord }
  /** A call of one of the runtime's services. With an id of 0 it wants no reply. */
  | { type: 'request'; id: number; service: string; args: unknown[] };

export type Notice =
  | { type: 'failed'; id: number; error: ErrorRecord; poisons: boolean }
  | { type: 'reply'; id: number; value?: unknown; error?: ErrorRecord }
  | { type: 'event'; name: string; args: unknown[] };
