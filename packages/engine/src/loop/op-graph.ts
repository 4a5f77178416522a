// The device thread sees no streams, only ops that wait for other ops.
import { type ErrorRecord, IdMap, now, Queue, remember } from '@hccl/base';
import { DONE, type MailWriter, type Notice, STAGE } from '@hccl/device';
import { Announcer } from './notifier.js';

export abstract class Op {
  waits = 0;
  next: Op[] | undefined = undefined;
  /** When it could have begun, had every timer before it been exact. */
  readyAt = 0;
  /** The failure of a kernel ahead of it. */
  poison: ErrorRecord | undefined = undefined;
  /** The host knows its outcome already, and it only holds its place. */
  settled = false;
  /** The ops whose results it uses. If one of those fails, it is dropped. */
  needs: readonly number[] | undefined = undefined;

  constructor(readonly id: number) {}

  abstract start(graph: OpGraph): void;

  /** Takes the place of `start` behind a failed kernel, which `poisons`, or behind a failed op that it needs. */
  drop(graph: OpGraph, error: ErrorRecord, poisons: boolean): void {
    graph.fail(this, error, poisons);
  }

  /** The host has staged what the op asked for. */
  staged(_graph: OpGraph, _send: number, _recv: number): void {}

  /** The host could not. */
  unstaged(_graph: OpGraph, _error: ErrorRecord): void {}
}

export class MarkOp extends Op {
  constructor(
    id: number,
    private readonly forgives: boolean,
  ) {
    super(id);
  }

  start(graph: OpGraph): void {
    graph.finish(this, this.readyAt);
  }

  override drop(graph: OpGraph, error: ErrorRecord, poisons: boolean): void {
    graph.fail(this, error, poisons && !this.forgives);
  }
}

/** Holds a place in the graph for a piece of work that another op does. That op waits for it to open, and ends it. */
export class GateOp extends Op {
  isOpen = false;
  /** Called when it opens, or is dropped. */
  onChange: (() => void) | undefined;

  start(): void {
    this.isOpen = true;
    this.onChange?.();
  }

  override drop(graph: OpGraph, error: ErrorRecord, poisons: boolean): void {
    super.drop(graph, error, poisons);
    this.onChange?.();
  }
}

const REMEMBERED_FAILURES = 100_000;

export class OpGraph {
  readonly announcer: Announcer;
  /** Ops that are at work without a peer: kernels, copies and timers. */
  working = 0;
  /** The `needs` of the next op to be added. */
  nextNeeds: readonly number[] | undefined = undefined;
  private readonly live = new IdMap<Op>();
  /** Work may yet be queued behind these, by a host that has not heard of their failure. */
  private readonly poisoned = new Map<number, ErrorRecord>();
  private readonly failures = new Map<number, ErrorRecord>();
  private readonly ready = new Queue<Op>();

  constructor(private readonly notices: MailWriter<Notice>) {
    this.announcer = new Announcer(notices);
  }

  get(id: number): Op | undefined {
    return this.live.get(id);
  }

  failureOf(id: number): ErrorRecord | undefined {
    return this.failures.get(id);
  }

  add(op: Op, after: number, others?: readonly number[]): void {
    op.readyAt = now();
    op.needs = this.nextNeeds;
    this.nextNeeds = undefined;
    this.live.add(op.id, op);
    this.follow(op, after);
    if (others) for (const other of others) this.follow(op, other);
    if (op.needs) for (const needed of op.needs) this.follow(op, needed);
    if (op.waits === 0) this.ready.push(op);
  }

  /** Starts the ops that are ready, and says whether there were any. */
  drain(): boolean {
    if (this.ready.length === 0) return false;
    for (let op = this.ready.shift(); op; op = this.ready.shift()) {
      const unmet = op.needs?.find((id) => this.failures.has(id));
      if (op.settled) this.release(op, op.poison, op.readyAt);
      else if (op.poison) op.drop(this, op.poison, true);
      else if (unmet !== undefined) op.drop(this, this.failures.get(unmet)!, false);
      else op.start(this);
    }
    return true;
  }

  /** `deadline` is when it should have ended. The next op counts from there, so that timer error does not add up. */
  finish(op: Op, deadline?: number): void {
    const time = now();
    this.notices.post(DONE, op.id, time);
    // With more work behind it, the host is not waiting for this op alone.
    if (op.next) this.announcer.soon(this.live.size);
    else this.announcer.atOnce();
    this.release(op, undefined, deadline ?? time);
  }

  fail(op: Op, error: ErrorRecord, poisons: boolean): void {
    this.reject(op, error, poisons);
    this.release(op, poisons ? error : undefined, now());
  }

  /** Tells the host that an op has failed. One that has not started keeps its place, so its stream stays in order. */
  reject(op: Op, error: ErrorRecord, poisons: boolean): void {
    if (!op.settled) this.notify({ type: 'failed', id: op.id, error, poisons });
    op.settled = true;
    remember(this.failures, op.id, REMEMBERED_FAILURES, () => error);
  }

  askToStage(op: Op, round: number): void {
    this.notices.post(STAGE, op.id, round);
    this.announcer.atOnce();
  }

  notify(notice: Notice): void {
    this.notices.postObject(notice);
    this.announcer.atOnce();
  }

  private follow(op: Op, id: number): void {
    const before = this.live.get(id);
    if (before === undefined) op.poison ??= this.poisoned.size > 0 ? this.poisoned.get(id) : undefined;
    else {
      if (before.next) before.next.push(op);
      else before.next = [op];
      op.waits++;
    }
  }

  private release(op: Op, poison: ErrorRecord | undefined, time: number): void {
    this.live.take(op.id);
    if (poison) remember(this.poisoned, op.id, REMEMBERED_FAILURES, () => poison);
    if (op.next === undefined) return;
    for (const next of op.next) {
      next.poison ??= poison;
      next.readyAt = Math.max(next.readyAt, time);
      if (--next.waits === 0) this.ready.push(next);
    }
    // An op on record must not keep all later ones alive.
    op.next = undefined;
  }
}
