// What health checks may know of the engine. The engine implements these, so that imports run one way.
import type { Fault } from '../membership/fault.js';
import type { CallId, StartedCalls } from '../membership/messages.js';
import type { Facts } from '../spec.js';

/** A call whose round is in flight. */
export interface ActiveCall {
  readonly callId: CallId;
  /** Such as "call 3 (allReduce)". */
  readonly title: string;
  readonly epoch: number;
  /** Its world ranks. */
  readonly members: readonly number[];
  readonly timeoutMs: number;
  /** Grows whenever a chunk moves. */
  readonly progress: number;
  /** Some chunk is only waiting for its deadline. */
  readonly paced: boolean;
  /** Kept for the stall watcher. */
  stall: Stall | undefined;
  /** The world ranks that it waits for, the one needed soonest first. */
  awaited(): number[];
}

export interface Stall {
  progress: number;
  ms: number;
  nextAskMs: number;
  nextCensusMs: number;
  timeoutAtMs: number;
  warned: boolean;
  asks: number;
}

export interface LinkState {
  bytesRead: number;
  /** Its peer has not answered yet. */
  dialling: boolean;
}

export interface CallState {
  signature: Facts | undefined;
  digest: number | undefined;
  started: boolean;
  /** Its communicator was destroyed before the call. */
  closed: boolean;
}

export interface EngineView {
  /** A copy, which stays as it is when calls fail. */
  readonly active: readonly ActiveCall[];
  /** Whether a kernel or a copy is under way. */
  readonly working: boolean;
  /** Grows whenever a call is made or a chunk moves. */
  readonly progress: number;
  readonly communicators: number;
  stateOf(call: CallId): CallState;
  /** For each channel. */
  startedCalls(): StartedCalls[];
  /** Resolves once the host has looked at its event loop; never, while it is busy. */
  hostIsIdle(): Promise<boolean>;
  /** Pings the link from a peer. */
  probeLink(rank: number, epoch: number): LinkState;
  dial(rank: number, epoch: number): void;
  epochsWith(rank: number): number[];
  needs(rank: number, epoch: number): boolean;
  isClosed(comm: number): boolean;
  onFault(fault: Fault): void;
}
