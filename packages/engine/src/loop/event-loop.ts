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
    commands.onBell(this.turn.bind(this));
  }

  flushSoon(link: { flush(): void }): void {
    this.unflushed.push(link);
  }

  /** Runs an action later in the turn, from an empty stack, and after the frames that are ready have been written. */
  defer(action: () => void): void {
    this.deferred.push(action);
  }

  turn(): void {
    const { polling, timers } = this;
    if (this.isInTurn) return;
    this.isInTurn = true;
    if (polling.isWaiting) polling.endWait(this.clock.now());
    this.hasWorkLeft = this.work();
    this.isInTurn = false;
    if (this.hasWorkLeft) this.notifier.flush();
    if (timers.size > 0) timers.arm();
    this.sleepOrLookAgain();
  }

  /** Does the most urgent thing, until there is none or the time is up. Gives whether there may be more. */
  private work(): boolean {
    const { timers, unflushed, deferred, graph, notifier } = this;
    let endAt = 0;
    for (let steps = 1; ; steps++) {
      // Timers come before the flush, so that chunks that are due together go in one write.
      const timersRan = timers.size > 0 && timers.runDue();
      if (unflushed.length > 0) while (unflushed.length > 0) unflushed.shift()!.flush();
      else if (deferred.length > 0) deferred.shift()!();
      else if (graph.ready.length > 0) graph.startReady();
      // A host that is woken may answer at once, so the loop goes round again after that.
      else if (!this.commands.drain(this.onCommand) && !timersRan && !notifier.flush()) return false;
      if (steps % STEPS_PER_CLOCK_READING > 0) continue;
      const now = this.clock.now();
      if (now >= (endAt ||= now + MAX_TURN_MS)) return true;
    }
  }

  private sleepOrLookAgain(): void {
    const { polling } = this;
    if (this.isLookBooked) return;
    const staysAwake = this.hasWorkLeft || (polling.isWanted && polling.goesOn(this.clock.now()));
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
