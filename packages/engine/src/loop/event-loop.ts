// The device thread's loop. Events come from Node's own loop: a command, bytes on a link, a timer. Each ends with a
// `turn`, which does all that has become possible, the most urgent first. In between it polls or sleeps.
import { type Clock, type Events, Queue } from '@hccl/base';
import type { Command, DeviceMail, MailReader } from '@hccl/device';
import type { EngineEvents } from './engine-events.js';
import { Notifier } from './notifier.js';
import { OpGraph } from './op-graph.js';
import { Polling } from './polling.js';
import { TimerQueue } from './timer-queue.js';

/** How long one turn may keep the sockets and heartbeats waiting. */
const MAX_TURN_MS = 20;
/** Reading the clock costs as much as a small step. */
const STEPS_PER_CLOCK_READING = 8;

export class EventLoop {
  readonly notifier: Notifier;
  readonly graph: OpGraph;
  readonly timers: TimerQueue;
  readonly events: Events<EngineEvents> = {};
  readonly polling = new Polling();
  private readonly commands: MailReader<Command>;
  private readonly unflushed = new Queue<{ flush(): void }>();
  private readonly deferred = new Queue<() => void>();
  private isInTurn = false;
  private isLookBooked = false;
  /** The last turn ran out of time. */
  private hasWorkLeft = false;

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
    const now = this.clock.now();
    this.polling.endWait(now);
    this.hasWorkLeft = this.workUntil(now + MAX_TURN_MS);
    this.isInTurn = false;
    this.notifier.flush();
    this.timers.arm();
    this.sleepOrLookAgain();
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

  private sleepOrLookAgain(): void {
    if (this.isLookBooked) return;
    const staysAwake = this.hasWorkLeft || this.polling.goesOn(this.clock.now());
    if (!staysAwake && this.commands.sleep()) return;
    this.isLookBooked = true;
    this.commands.stayAwake();
    this.clock.afterInput(this.lookAgain);
  }

  /** While this is pending, Node reads the sockets without going to sleep. */
  private readonly lookAgain = (): void => {
    this.isLookBooked = false;
    if (this.commands.drain(this.onCommand) || this.hasWorkLeft) this.turn();
    else this.sleepOrLookAgain();
  };
}
