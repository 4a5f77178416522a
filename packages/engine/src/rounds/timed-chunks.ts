// Chunks that keep time. Where they are paced, one is written only at its turn at the sender's port, and is done only once
// it has been applied and its time at the receiver's port is over.
import { DOUBLE_ZERO } from '@hccl/base';
import { crossingOf, hasSharedHops, type Load, type Receiver, type Route, type Sender } from '@hccl/fabric';
import type { PlanCosts } from '@hccl/planner';
import { SIGNAL_STEP, type Task } from '@hccl/schedule';
import type { CommPeer } from '../links/comm-links.js';
import { ReceiveChunk, type Receiving } from './receiving.js';
import { type RoundState, UNPACED } from './round-state.js';
import type { ChunkMaker } from './round.js';
import { SendChunk, type Sending } from './sending.js';

/** What the chunks of one round share. */
export class Timing implements ChunkMaker {
  /** 0 if the run is not paced, but only watched. */
  dilation = DOUBLE_ZERO;
  /** Set if it is paced. */
  costs!: PlanCosts;
  /** How many chunks wait in a port for their time, and whether any has been through one. */
  inPorts = 0;
  usedPorts = false;

  sendChunk(round: RoundState, sending: Sending, task: Task): SendChunk {
    return new TimedSend(round, sending, task, this);
  }

  receiveChunk(round: RoundState, { peer }: Receiving, task: Task): ReceiveChunk {
    return new TimedReceive(round, peer, task, this);
  }

  /** A rank's chunks to itself cross no link. */
  isPacedWith(peer: CommPeer): boolean {
    return this.dilation > 0 && peer.distanceTo !== 0;
  }

  /** A chunk has been sent or applied. If it was paced, `began` and `deadline` are the times that the fabric gave it. */
  finish(round: RoundState, task: Task, peer: CommPeer, began: number, deadline: number): void {
    const { owner, setup, run } = round;
    const { job, loop } = setup;
    if (task.step !== SIGNAL_STEP) {
      const now = loop.clock.now();
      if (deadline !== UNPACED) {
        this.usedPorts = true;
        owner.lateMs = Math.max(owner.lateMs, now - deadline);
      }
      loop.events.chunkEnded?.(job, round, task, peer.worldRank, began, deadline === UNPACED ? now : deadline);
    }
    run.finish(task.index, deadline);
  }
}

/** The time, if chunks are watched. Otherwise the clock is not read. */
const watchedTime = ({ setup: { loop } }: RoundState): number => (loop.events.chunkEnded ? loop.clock.now() : 0);

export class TimedSend extends SendChunk implements Sender, Load {
  readonly distance: number;
  stretch = DOUBLE_ZERO;
  private began = DOUBLE_ZERO;
  private deadline = DOUBLE_ZERO;

  constructor(
    round: RoundState,
    sending: Sending,
    task: Task,
    private readonly timing: Timing,
  ) {
    super(round, sending, task);
    this.distance = sending.peer.distanceTo;
  }

  takeSetupMs(): number {
    return this.timing.costs.takeSetupMs(this.task.index) * this.timing.dilation;
  }

  /** It is written when its turn comes. Writing sooner would cost the sender nothing, but crowd out chunks that are due. */
  departed(start: number, end: number): void {
    this.timing.inPorts--;
    this.write(start, start, end);
  }

  protected override send(): void {
    const { envelope: round, sending, task, timing } = this;
    if (!timing.isPacedWith(sending.peer)) return this.write(UNPACED, watchedTime(round), UNPACED);
    const readyAt = Math.max(round.run.readyAt(task.index), sending.clearedAt, sending.link.openedAt);
    // A signal takes no emulated time, but its stamp tells the peer how long it had to wait for this rank.
    if (task.step === SIGNAL_STEP) return this.write(readyAt, readyAt, readyAt);
    const route = timing.costs.sendRoutes[task.traffic];
    this.stretch = timing.costs.stretchOfSend(task.index);
    timing.inPorts++;
    round.setup.links.epoch.pacer.send(this, task.index, this, route, readyAt, timing.dilation);
  }

  protected override finish(): void {
    this.timing.finish(this.envelope, this.task, this.sending.peer, this.began, this.deadline);
  }

  /** `stamp` goes in its header. `began` and `deadline` are when it left the port and when it is through. */
  private write(stamp: number, began: number, deadline: number): void {
    this.stamp = stamp;
    this.began = began;
    this.deadline = deadline;
    super.send();
  }
}

class TimedReceive extends ReceiveChunk implements Receiver, Load {
  readonly distance: number;
  stretch = DOUBLE_ZERO;
  private isInPort = false;
  /** When its first byte and its last arrive. */
  private headAt = DOUBLE_ZERO;
  private arrivedAt = DOUBLE_ZERO;

  constructor(
    round: RoundState,
    peer: CommPeer,
    task: Task,
    private readonly timing: Timing,
  ) {
    super(round, peer, task);
    this.distance = peer.distanceFrom;
  }

  override onAnnounced(stamp: number): void {
    const { round, peer } = this;
    this.headAt = watchedTime(round);
    this.arrivedAt = UNPACED;
    if (this.timing.isPacedWith(peer)) this.pace(stamp - round.setup.peerClocks.offset(peer.worldRank));
  }

  arrived(time: number): void {
    const { round } = this;
    this.timing.inPorts--;
    this.isInPort = false;
    this.arrivedAt = time;
    if (this.appliedIn === round.runs && !round.isCancelled) this.finish();
  }

  protected override finish(): void {
    const { round, task, arrivedAt } = this;
    if (this.isInPort) return;
    const deadline = arrivedAt === UNPACED ? UNPACED : Math.max(arrivedAt, round.run.readyAt(task.index));
    this.timing.finish(round, task, this.peer, this.headAt, deadline);
  }

  private pace(departedAt: number): void {
    const { timing, task } = this;
    const { loop, links, tickets } = this.round.setup;
    // A signal passes no port, and so arrives when it was sent.
    if (task.step === SIGNAL_STEP) {
      this.arrivedAt = Math.min(loop.clock.now(), departedAt);
      return;
    }
    timing.inPorts++;
    this.isInPort = true;
    const route = timing.costs.receiveRoutes[task.traffic];
    this.stretch = timing.costs.stretchOfReceive(task.index, route);
    if (!hasSharedHops(route)) return this.enterPort(route, departedAt);
    const crossing = crossingOf(route, this, departedAt, timing.dilation);
    tickets.submit(links.epoch.id, this.peer.worldRank, crossing, (delayMs) =>
      this.enterPort(route, departedAt + delayMs),
    );
  }

  private enterPort(route: Route, departedAt: number): void {
    const { pacer } = this.round.setup.links.epoch;
    this.headAt = pacer.receive(this, this.task.index, this, route, departedAt, this.timing.dilation);
  }
}
