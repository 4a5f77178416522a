import type { Reducer } from '@hccl/device';
import type { Place, Task } from '@hccl/schedule';
import type { Comm, Neighbour } from '../comms/comm.js';

/** What the transfers of a round need of it. */
export interface RoundState {
  readonly comm: Comm;
  readonly channel: number;
  readonly seq: number;
  readonly round: number;
  readonly digest: number;
  readonly reducer: Reducer;
  /** 0 if it is not paced. */
  readonly dilation: number;
  /** Control traffic is neither paced nor counted. */
  readonly isPayload: boolean;
  readonly startAt: number;
  readonly cancelled: boolean;
  /** Chunks that wait in a port. */
  inPorts: number;
  progress: number;
  addressOf(place: Place): number;
  /** Whether all that a task waits for is done. */
  isReady(task: Task): boolean;
  /** The latest deadline of those. */
  readyAt(task: Task): number;
  /** The time, if a trace needs it, and else 0. */
  traceTime(): number;
  /** `began` and `deadline` are when it should have started and ended. If it is not paced, `traceTime` and 0. */
  finish(task: Task, deadline: number, began?: number, peer?: Neighbour): void;
  clockOffset(worldRank: number): number;
  mismatch(): void;
  badFrame(worldRank: number, problem: string): void;
}
