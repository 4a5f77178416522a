// What observers can hear on the device thread. Times are on its clock. The types say only what an observer may use.
import type { Envelope } from '@hccl/link';
import type { Task } from '@hccl/schedule';

/** The same object in all events of one job. */
export interface WatchedJob {
  readonly roster: { readonly rank: number };
  readonly clocks: { offset(rank: number): number };
}

export interface WatchedCall {
  /** Its number in its channel. */
  readonly seq: number;
  readonly description: { name: string; signature: object };
}

export interface WatchedRound {
  /** An observer that sets this must call `openSends` itself. */
  holdsSends: boolean;
  openSends(): void;
}

export interface EngineEvents {
  jobOpened(job: WatchedJob, config: { isTraced: boolean }): void;
  /** This rank has found or heard of a failure, and so its process may be about to end. */
  faultRaised(): void;
  jobClosed(job: WatchedJob): void;
  /** `op` is the call's id among the host's ops. */
  callQueued(op: number): void;
  roundStarting(op: number, round: WatchedRound): void;
  /** A chunk has been sent or applied. A paced one has the times that the fabric gave it. `peer` is a world rank. */
  chunkEnded(job: WatchedJob, round: Envelope, task: Task, peer: number, start: number, end: number): void;
  callEnded(job: WatchedJob, comm: object, call: WatchedCall, algorithm: string | undefined, start: number): void;
  kernelEnded(name: string, start: number): void;
  copyEnded(bytes: number, start: number): void;
}
