// What a round shares with its tasks.
import type { Reducer } from '@hccl/device';
import type { Envelope } from '@hccl/link';
import type { PlanRun } from '@hccl/schedule';
import type { CommLinks } from '../links/comm-links.js';
import type { Throttles } from '../links/throttles.js';
import type { Tickets } from '../links/tickets.js';
import type { WatchedJob } from '../loop/engine-events.js';
import type { EventLoop } from '../loop/event-loop.js';
import type { ThreadMemory } from '../loop/thread-memory.js';
import type { PeerClocks } from '../membership/peer-clocks.js';

/** As a deadline: the task is not paced, and was done when it was done. */
export const UNPACED = 0;

/** What is the same for all rounds of one spec. */
export interface RoundSetup {
  readonly loop: EventLoop;
  readonly memory: ThreadMemory;
  readonly peerClocks: PeerClocks;
  readonly job: WatchedJob;
  readonly links: CommLinks;
  readonly tickets: Tickets;
  readonly throttles: Throttles;
  /** The communicator's, which a benchmark may change. It is 0 for no pacing. */
  readonly pace: { readonly dilation: number };
  readonly canPoll: boolean;
  readonly channel: number;
  readonly digest: number;
  readonly reducer: Reducer;
}

/** Hears what becomes of a round. */
export interface RoundOwner {
  /** As in a frame's header. Every rank hears from every other in a round, so by its end all have the same. */
  refusedBy: number;
  /** The highest region that any of its rounds has written. The receive buffer's come last. */
  lastRegionWritten: number;
  /** By how much the latest chunk of any of its rounds missed its deadline. */
  lateMs: number;

  /** `time` is when it should have ended, if it was paced, and else the clock's. */
  onRoundEnded(time: number): void;
  onMismatch(): void;
  onBadFrame(worldRank: number, problem: string): void;
}

export interface RoundState extends Envelope {
  readonly setup: RoundSetup;
  readonly run: PlanRun;
  /** False for control traffic, which is neither paced nor counted. */
  readonly isPayload: boolean;
  /** How often it has been run. The rest is of the latest run. */
  readonly runs: number;
  readonly owner: RoundOwner;
  /** The address of each of the plan's regions. */
  readonly regions: readonly number[];
  readonly startAt: number;
  readonly isCancelled: boolean;
  /** Grows whenever a chunk begins to arrive. */
  announced: number;
}

/** A task of a plan, made ready to run any number of times. */
export interface RoundTask {
  /** All that it waits for is done. It must finish in the round's `run`, at once or later. */
  begin(): void;
}
