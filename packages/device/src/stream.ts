// Streams and events. A stream exists only on the host: to the device thread, each op just names the one before it.
import { badArgument, Deferred, type ErrorRecord, fromRecord, type HcclError, ignore, show } from '@hccl/base';
import type { Allocation } from './arrays.js';
import type { Bridge, OpListener } from './bridge.js';
import type { Access } from './missing-results.js';
import type { OpCommand, OpSpec } from './protocol/commands.js';
import { followUnwatched, whenWatched } from './watched-promise.js';

/** A promise that the user holds, and the means to settle it. */
export interface Settlement {
  readonly promise: Promise<unknown>;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

const thrownSync = new WeakSet<object>();

/** Whether `synchronizeSync` has thrown an error, so that no promise needs to report it again. */
export const wasThrownSync = (error: unknown): boolean => thrownSync.has(error as object);

/** The host's side of an op, from when it is queued until it has ended. */
export class QueuedOp implements OpListener {
  id = 0;
  protected stream!: Stream;

  constructor(
    private readonly deferred: Settlement,
    /** If the user named the stream, they may rely on its `synchronize` for errors, and leave this promise alone. */
    private readonly isStreamNamed: boolean,
    /** The device arrays that it uses, which cannot be freed meanwhile. */
    private readonly allocations: readonly (Allocation | undefined)[] = [],
  ) {}

  /** Takes the next place in a stream. It keeps `spec`, and makes a command of it. */
  submit(stream: Stream, spec: OpSpec): this {
    const { bridge, needs } = stream;
    const op = spec as OpCommand;
    this.stream = stream;
    this.id = bridge.track(this);
    op.id = this.id;
    op.after = stream.tail;
    stream.tail = this.id;
    stream.needs = undefined;
    stream.pending++;
    this.addUsers(1);
    bridge.events.opQueued?.(op, needs ?? [], stream.owner === stream ? stream : undefined, this.deferred.promise);
    const causeToDrop = bridge.missing.causeToDrop(this);
    bridge.post(needs || causeToDrop ? { type: 'dependent', op, needs, causeToDrop } : op);
    bridge.events.opPosted?.();
    return this;
  }

  access(): Access {
    return { reads: [], writes: [] };
  }

  onDone(_time: number): void {
    this.resolve(undefined);
  }

  onFailed(record: ErrorRecord, isSticky: boolean): void {
    const error = this.errorFor(record);
    const { missing } = this.stream.bridge;
    missing.onFailed(this, error);
    whenWatched(this.deferred.promise, () => queueMicrotask(() => missing.onSeen(error)));
    this.reject(error, isSticky);
  }

  protected resolve(value: unknown): void {
    this.leave();
    this.deferred.resolve(value);
  }

  protected reject(error: unknown, isSticky: boolean): void {
    const { owner } = this.stream;
    const isReportedByStream = this.isStreamNamed || owner.isBlockedOn;
    this.leave();
    if (isReportedByStream || isSticky) owner.errors.push({ id: this.id, error });
    if (isReportedByStream) followUnwatched(this.deferred.promise);
    this.deferred.reject(error);
  }

  protected errorFor(record: ErrorRecord): HcclError {
    return fromRecord(record);
  }

  protected leave(): void {
    this.stream.pending--;
    this.addUsers(-1);
  }

  private addUsers(change: number): void {
    const { allocations } = this;
    for (let i = 0; i < allocations.length; i++) if (allocations[i]) allocations[i]!.users += change;
  }
}

/** A point in a stream. It does nothing, so any error that it gets belongs to the work before it. */
export class Mark extends QueuedOp {
  /** When it was reached. */
  time: number | undefined;
  /** The error ahead of it, if that was sticky or the program had yet to see it when the mark was made. */
  error: unknown;
  readonly reached: Promise<void>;

  constructor(
    /** The errors of its stream that the program has seen. */
    private readonly known: readonly unknown[] = [],
    /** The mark in another stream that it waits for, whose error it takes on. */
    private readonly event?: Mark,
  ) {
    const deferred = new Deferred();
    super(deferred, false);
    this.reached = deferred.promise;
    this.reached.catch(ignore);
  }

  override onDone(time: number): void {
    const { id, event, known } = this;
    const { errors } = this.stream.owner;
    if (event?.error !== undefined) errors.push({ id, error: event.error });
    this.time = time;
    this.error = errors.find((each) => each.id <= id && !known.includes(each.error))?.error;
    super.onDone(time);
  }

  override onFailed(record: ErrorRecord): void {
    super.onFailed(record, false);
  }

  /** Throws the error ahead of it, if there was one. */
  check(): void {
    if (this.error === undefined) return;
    this.stream.bridge.missing.onSeen(this.error);
    throw this.error;
  }

  protected override reject(error: unknown): void {
    this.error = error;
    super.reject(error, false);
  }
}

export class Event {
  /** @internal */
  constructor(/** @internal */ readonly mark: Mark) {}

  /** Resolves once the stream has reached this event, and rejects with an error before it that was unreported when it was recorded. */
  async synchronize(): Promise<void> {
    await this.mark.reached;
    this.mark.check();
  }

  /** Wall time from an earlier event to this one. Both must have been reached. */
  elapsedMs(earlier: Event): number {
    if (!(earlier instanceof Event)) throw badArgument(`elapsedMs: ${show(earlier)} is not an event`);
    if (this.mark.time === undefined || earlier.mark.time === undefined) {
      throw badArgument('elapsedMs: an event has not been reached yet; await its synchronize() first');
    }
    return this.mark.time - earlier.mark.time;
  }
}

/** Work on one stream runs in order. Different streams run side by side. */
export class Stream {
  /** @internal The id of the last op queued. */
  tail = 0;
  /** @internal How many of its ops have not ended. */
  pending = 0;
  /** @internal The ops, on any stream, whose results the next op here uses. */
  needs: readonly number[] | undefined = undefined;
  /** @internal Errors that no `synchronize` has reported yet. */
  errors: { id: number; error: unknown }[] = [];
  /** @internal The work that named this stream, and was refused since the program last yielded. */
  refusals: { promise: Promise<unknown>; error: unknown }[] = [];
  /** @internal Whether the host is in its `synchronizeSync`. */
  isBlockedOn = false;
  /** @internal The stream that this is a branch of, or itself. */
  owner: Stream = this;

  /** @internal */
  constructor(/** @internal */ readonly bridge: Bridge) {}

  /** @internal Whether work that is queued now would start at once. */
  get isClear(): boolean {
    return this.pending === 0 && this.needs === undefined;
  }

  /** Resolves when all work queued so far is done, and rejects with its first error. */
  async synchronize(): Promise<void> {
    const mark = this.newMark().submit(this, { type: 'sync' });
    await mark.reached.catch(ignore);
    const failure = this.takeFailure(mark);
    if (failure) throw failure.error;
  }

  /** Blocks this thread until all work queued so far is done, and throws its first error. */
  synchronizeSync(): void {
    if (this.bridge.isInGroup())
      throw badArgument('synchronizeSync: it cannot be called inside a group, whose calls are not queued yet');
    const mark = new Mark().submit(this, { type: 'blockingSync' });
    this.isBlockedOn = true;
    try {
      this.bridge.blockOn(mark.id);
    } finally {
      this.isBlockedOn = false;
    }
    const failure = this.takeFailure(mark);
    if (failure) thrownSync.add(Object(failure.error));
    this.bridge.throwFreshRefusal();
    if (failure) throw failure.error;
  }

  record(): Event {
    return new Event(this.newMark().submit(this, { type: 'mark' }));
  }

  /** Holds later work on this stream until the event is reached. */
  wait(event: Event): void {
    if (!(event instanceof Event)) throw badArgument(`wait: ${show(event)} is not an event`);
    const { mark } = event;
    const isKnown = mark.error !== undefined && !this.bridge.missing.isUnseen(mark.error);
    new Mark([], isKnown ? undefined : mark).submit(this, { type: 'join', others: [mark.id] });
  }

  /** A mark that the program will wait for. A refusal that it cannot have seen becomes an error of the stream. */
  private newMark(): Mark {
    const { missing } = this.bridge;
    for (const { promise, error } of this.refusals.splice(0).filter((each) => missing.isUnseen(each.error))) {
      this.errors.push({ id: this.tail, error });
      promise.catch(ignore);
    }
    return new Mark(this.errors.map(({ error }) => error).filter((error) => !missing.isUnseen(error)));
  }

  /** The first error up to a mark that has ended. A sticky one may also come from another stream, by way of `wait`. */
  private takeFailure({ id: markId, error }: Mark): { error: unknown } | undefined {
    const own = this.errors.filter(({ id }) => id < markId);
    this.errors = this.errors.filter(({ id }) => id > markId);
    for (const each of own) this.bridge.missing.onSeen(each.error);
    return own[0] ?? (error === undefined ? undefined : { error });
  }

  /** @internal A stream that begins where this one now ends. `join` brings it back. */
  branch(): Stream {
    const branch = new Stream(this.bridge);
    branch.tail = this.tail;
    branch.pending = this.pending;
    branch.owner = this.owner;
    return branch;
  }

  /** @internal */
  join(branches: readonly Stream[]): void {
    new Mark().submit(this, { type: 'join', others: branches.map((branch) => branch.tail) });
  }
}

/** For work that was refused. `stream` is whatever its options named. */
export function reportByStream(stream: unknown, promise: Promise<unknown>, error: unknown): void {
  if (stream instanceof Stream && stream.refusals.push({ promise, error }) === 1)
    queueMicrotask(() => (stream.refusals = []));
}

export function checkStream(stream: unknown, what: string): asserts stream is Stream | undefined {
  if (stream !== undefined && !(stream instanceof Stream))
    throw badArgument(`${what}: stream is ${show(stream)}, not one from createStream`);
}
