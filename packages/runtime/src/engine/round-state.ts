import type { Reducer } from '@hccl/device';
import type { Place, Task } from '@hccl/schedule';
import type { Comm, Neighbour } from './comm.js';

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
  /** `began` and `deadline` are when it should have started and ended. Both are 0 if it is not paced. */
  finish(task: Task, deadline: number, began?: number, peer?: Neighbour): void;
  clockOffset(worldRank: number): number;
  mismatch(): void;
  badFrame(worldRank: number, problem: string): void;
}
