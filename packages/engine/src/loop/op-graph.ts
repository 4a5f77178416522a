// The ops that the host has queued. The device thread sees no streams, only ops that wait for other ops.
import { type Clock, type ErrorRecord, IdMap, memoize, Queue } from '@hccl/base';
import type { Acknowledgement, Aftermath, Dependencies, Notice } from '@hccl/device';
import type { Notifier } from './notifier.js';

export abstract class Op {
  /** How many ops it still waits for, and which wait for it. */
  waits = 0;
  next: Op[] | undefined = undefined;
  /** When it could have begun, had every timer before it been exact. */
  readyAt = 0;
  /** The failure of a kernel or a copy ahead of it. If one of those fails, later work on its stream fails too. */
  stickyError: ErrorRecord | undefined = undefined;
  /** The host has been told of its failure already, and it only holds its place. */
  isSettled = false;
  /** The ops whose results it uses. If one of those fails, it is dropped. */
  needs: readonly number[] | undefined = undefined;
  /** Set if the host has found that it reads what a failed op should have written. */
  causeToDrop: ErrorRecord | undefined = undefined;
  /** After a failure, the ops behind it wait until the host has said which of them to drop. */
  hold: 'none' | 'untilAcknowledged' | 'holding' = 'none';

  constructor(readonly id: number) {}

  dependOn({ needs, causeToDrop }: Dependencies): void {
    this.needs = needs;
    this.causeToDrop = causeToDrop;
  }

  /** The op must end by the graph's `finish` or `fail`, at once or later. */
  abstract start(graph: OpGraph): void;

  /** Takes the place of `start`, behind a sticky error or a failed op whose result it uses. */
  drop(graph: OpGraph, error: ErrorRecord, isSticky: boolean): void {
    graph.fail(this, error, isSticky);
  }

  /** What its failure leaves in device arrays, if it is a call. */
  aftermath(): Aftermath | undefined {
    return undefined;
  }

  /** The host has staged what the op asked for. */
  onStaged(_graph: OpGraph, _send: number, _recv: number): void {}

  /** The host could not. */
  onUnstaged(_graph: OpGraph, _error: ErrorRecord): void {}
}

const REMEMBERED_FAILURES = 100_000;

export class OpGraph {
  /** How many kernels and copies are under way. They need no peer, so a rank that has one is not stuck. */
  working = 0;
  readonly ready = new Queue<Op>();
  private readonly live = new IdMap<Op>();
  /** By op. The host may queue more behind a failed op before it hears of the failure. */
  private readonly failures = new Map<number, ErrorRecord>();
  private readonly stickyErrors = new Map<number, ErrorRecord>();

  constructor(
    private readonly clock: Clock,
    private readonly notifier: Notifier,
  ) {}

  get(id: number): Op | undefined {
    return this.live.get(id);
  }

  /** Why an op has failed, or will. */
  failureOf(id: number): ErrorRecord | undefined {
    return this.failures.get(id) ?? this.live.get(id)?.causeToDrop;
  }

  acknowledge({ failed, dropped }: Acknowledgement): void {
    for (const [id, cause] of dropped) {
      const op = this.live.get(id);
      if (op) op.causeToDrop ??= cause;
    }
    for (const op of failed.flatMap((id) => this.live.get(id) ?? [])) {
      const isHolding = op.hold === 'holding';
      op.hold = 'none';
      if (isHolding) this.release(op, undefined, this.clock.now());
    }
  }

  /** The op waits for `after`, for `others`, and for its own `needs`. */
  add(op: Op, after: number, others?: readonly number[]): void {
    op.readyAt = this.clock.now();
    this.live.add(op.id, op);
    this.follow(op, after);
    if (others) for (const other of others) this.follow(op, other);
    if (op.needs) for (const needed of op.needs) this.follow(op, needed);
    if (op.waits === 0) this.ready.push(op);
  }

  startReady(): void {
    while (this.ready.length > 0) {
      const op = this.ready.shift()!;
      const unmet = op.needs?.find(this.failures.has, this.failures);
      if (op.isSettled) this.release(op, op.stickyError, op.readyAt);
      else if (op.stickyError) op.drop(this, op.stickyError, true);
      else if (unmet !== undefined) op.drop(this, this.failures.get(unmet)!, false);
      else if (op.causeToDrop) op.drop(this, op.causeToDrop, false);
      else op.start(this);
    }
  }

  /**
   * `deadline` is when the op should have ended. The next op counts from there, so that timer error does not add up. The
   * host is told `time`.
   */
  finish(op: Op, deadline: number, time: number = this.clock.now()): void {
    const notice: Notice = { type: 'done', id: op.id, time };
    // With more work behind it, the host is not waiting for this op alone.
    if (op.next) this.notifier.postLazily(notice, this.live.size);
    else this.notifier.post(notice);
    this.release(op, undefined, deadline);
  }

  /** For an op whose turn has come. */
  fail(op: Op, error: ErrorRecord, isSticky: boolean): void {
    this.reject(op, error, isSticky);
    this.release(op, isSticky ? error : undefined, this.clock.now());
  }

  /** For an op whose turn has not come. The host is told at once, and the op keeps its place in its stream. */
  reject(op: Op, error: ErrorRecord, isSticky: boolean): void {
    if (op.isSettled) return;
    this.notifier.post({ type: 'failed', id: op.id, error, isSticky, aftermath: op.aftermath() });
    op.isSettled = true;
    op.hold = 'untilAcknowledged';
    memoize(this.failures, op.id, REMEMBERED_FAILURES, () => error);
  }

  askToStage(op: Op, round: number): void {
    this.notifier.post({ type: 'stage', id: op.id, round });
  }

  private follow(op: Op, id: number): void {
    const before = this.live.get(id);
    if (before === undefined) {
      if (this.stickyErrors.size > 0) op.stickyError ??= this.stickyErrors.get(id);
      return;
    }
    if (before.next) before.next.push(op);
    else before.next = [op];
    op.waits++;
  }

  private release(op: Op, stickyError: ErrorRecord | undefined, time: number): void {
    // All that is behind a sticky error fails in any case.
    if (op.hold !== 'none' && !stickyError) {
      op.hold = 'holding';
      return;
    }
    this.live.take(op.id);
    if (stickyError) memoize(this.stickyErrors, op.id, REMEMBERED_FAILURES, () => stickyError);
    if (op.next === undefined) return;
    for (const next of op.next) {
      next.stickyError ??= stickyError;
      next.readyAt = Math.max(next.readyAt, time);
      if (--next.waits === 0) this.ready.push(next);
    }
    // A call stays on record after it has ended, and must not keep all later ops alive.
    op.next = undefined;
  }
}
