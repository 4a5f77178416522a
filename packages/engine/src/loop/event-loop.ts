// The device thread's loop. Events come from Node's own loop: a command, bytes on a link, a timer. Each ends with a
// `turn`, which does all that has become possible, the most urgent first.
import { type Clock, DOUBLE_ZERO, Queue } from '@hccl/base';
import type { Command, DeviceMail, MailReader } from '@hccl/device';
import { Notifier } from './notifier.js';
import { OpGraph } from './op-graph.js';
import { TimerQueue } from './timer-queue.js';

/**
 * How long to keep polling after the last event. A wake-up from epoll costs three times a polled one, and may put two
 * ranks on one core, so this outlasts a peer's short pauses.
 */
const POLL_MS = 1;
/** How long one turn may keep the sockets and heartbeats waiting. */
const MAX_TURN_MS = 20;
/** Reading the clock costs as much as a small step. */
const STEPS_PER_CLOCK_READING = 8;

/** Told of each kernel and copy when it ends. */
export type SpanObserver = (category: 'kernel' | 'copy', name: string, start: number) => void;

export class EventLoop {
  readonly notifier: Notifier;
  readonly graph: OpGraph;
  readonly timers: TimerQueue;
  /** How many rounds are in flight that have a core to poll on. */
  pollers = 0;
  private readonly commands: MailReader<Command>;
  private readonly unflushed = new Queue<{ flush(): void }>();
  private readonly deferred = new Queue<() => void>();
  private isInTurn = false;
  private isPolling = false;
  /** The last turn ran out of time. */
  private hasWorkLeft = false;
  private lastEventAt = DOUBLE_ZERO;

  constructor(
    readonly clock: Clock,
    { commands, notices }: DeviceMail,
    private readonly onCommand: (command: Command) => void,
  ) {
    this.commands = commands;
    this.notifier = new Notifier(clock, notices);
    this.graph = new OpGraph(clock, this.notifier);
    this.timers = new TimerQueue(clock, () => this.turn());
    commands.onBell(() => this.turn());
  }

  flushSoon(link: { flush(): void }): void {
    this.unflushed.push(link);
  }

  /** Runs an action later in the turn, from an empty stack, and after the frames that are ready have been written. */
  defer(action: () => void): void {
    this.deferred.push(action);
  }

  turn(): void {
    if (this.isInTurn) return;
    this.isInTurn = true;
    this.hasWorkLeft = this.workUntil(this.clock.now() + MAX_TURN_MS);
    this.isInTurn = false;
    if (this.pollers > 0) this.lastEventAt = this.clock.now();
    this.notifier.flush();
    this.timers.arm();
    if (this.isPolling) return;
    if (this.hasWorkLeft || this.pollers > 0 || !this.commands.sleep()) this.startPolling();
  }

  /** Gives whether there may be more. */
  private workUntil(time: number): boolean {
    for (let steps = 1; this.step(); steps++) {
      if (steps % STEPS_PER_CLOCK_READING === 0 && this.clock.now() >= time) return true;
    }
    return false;
  }

  /** Does the most urgent thing, and says whether there was any. */
  private step(): boolean {
    // Timers come before the flush, so that chunks that are due together go in one write.
    const timersRan = this.timers.runDue();
    if (this.unflushed.length > 0) {
      for (let link = this.unflushed.shift(); link; link = this.unflushed.shift()) link.flush();
      return true;
    }
    const action = this.deferred.shift();
    if (action) {
      action();
      return true;
    }
    return this.graph.startReady() || this.commands.drain(this.onCommand) || timersRan;
  }

  private startPolling(): void {
    this.isPolling = true;
    this.commands.stayAwake();
    this.clock.afterInput(this.poll);
  }

  /** While this is pending, Node looks at the sockets without going to sleep. */
  private readonly poll = (): void => {
    if (this.commands.drain(this.onCommand) || this.hasWorkLeft) this.turn();
    const expectsMore = this.pollers > 0 && this.clock.now() - this.lastEventAt < POLL_MS;
    if (this.hasWorkLeft || expectsMore || !this.commands.sleep()) this.clock.afterInput(this.poll);
    else this.isPolling = false;
  };
}
