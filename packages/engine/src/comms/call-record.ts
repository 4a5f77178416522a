// What is on record of one call, from when it is queued until some time after it has ended. Health checks and error
// messages read this, and never the op that runs the call.
import type { ErrorRecord } from '@hccl/base';
import type { Signature } from '@hccl/device';
import type { CallId } from '../membership/messages.js';

/** The channel that numbers a call. Ranks in here are world ranks. */
export interface ChannelName {
  readonly comm: number;
  /** The sender and the receiver; null for collectives. */
  readonly pair: [number, number] | null;
  /** 0 for collectives. */
  readonly tag: number;
  /** The pair, or else all of the communicator. */
  readonly members: readonly number[];
  readonly epoch: number;
  readonly isOfSubComm: boolean;
}

/** What all calls of one spec have in common. */
export interface CallDescription {
  /** As the user called it, such as `allReduce`. */
  readonly name: string;
  readonly signature: Signature;
  readonly digest: number;
}

/** What a running call is at: a round, or the wait for a sender. */
export interface Activity {
  /** Grows whenever something moves. */
  readonly progress: number;
  /** Whether it is only waiting for its time. Then it is slow, and not stalled. */
  readonly isPacing: boolean;
  /** The world ranks that it waits for, the one needed soonest first. */
  awaited(): number[];
}

export const describeTag = (tag: number): string => (tag === 0 ? '' : ` with tag ${tag}`);

export class CallRecord {
  /** Whether it has begun to take part with its peers. Until then, to them, this rank has not made the call. */
  hasStarted = false;
  activity: Activity | undefined = undefined;
  roundsStarted = 0;
  /** Where it stood when the watchdog last looked, and for how long it had stood there. */
  private stall: { rounds: number; progress: number; ms: number } | undefined = undefined;

  constructor(
    readonly channel: ChannelName,
    /** Calls count from 1 in each channel. */
    readonly seq: number,
    readonly description: CallDescription,
    readonly timeoutMs: number,
    /** Its `cancel` ends the call, once its communicator has failed. */
    readonly work?: { cancel(failure: ErrorRecord): void },
  ) {}

  get id(): CallId {
    const { comm, pair, tag } = this.channel;
    return { comm, pair, tag, seq: this.seq };
  }

  /** Such as "call 3 from rank 0 to rank 1". */
  get place(): string {
    const { pair, tag, isOfSubComm } = this.channel;
    const ends = pair ? ` from rank ${pair[0]} to rank ${pair[1]}${describeTag(tag)}` : '';
    return `call ${this.seq}${ends}${isOfSubComm ? ' of a sub-communicator' : ''}`;
  }

  /** Such as "call 3 (allReduce)". */
  get title(): string {
    return `${this.place} (${this.description.name})`;
  }

  /** The title, and the rest of the signature. */
  get summary(): string {
    const details = Object.entries(this.description.signature).filter(([key]) => key !== 'collective');
    return [this.title, ...details.map((entry) => entry.join(' '))].join(', ');
  }

  /** For how long nothing has moved, as of the last `observe`. It is 0 if something has since. */
  get stalledMs(): number {
    return this.hasStoodStill() ? this.stall!.ms : 0;
  }

  /** Looks at a running call, `elapsedMs` after the last look. */
  observe(elapsedMs: number): void {
    if (this.hasStoodStill()) this.stall!.ms += elapsedMs;
    else this.stall = { rounds: this.roundsStarted, progress: this.activity!.progress, ms: 0 };
  }

  /** The world ranks that it waits for, the one needed soonest first. */
  awaited(): number[] {
    return this.activity?.awaited() ?? [];
  }

  private hasStoodStill(): boolean {
    const { stall, activity } = this;
    if (!stall || !activity || activity.isPacing) return false;
    return stall.rounds === this.roundsStarted && stall.progress === activity.progress;
  }
}
