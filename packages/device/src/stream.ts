import { badArgument, type ErrorRecord, fromRecord, type HcclError, show } from '@hccl/base';
import type { Allocation } from './arrays.js';
import { MARK, type OpCommand } from './protocol.js';
import type { DeviceQueue, Pending } from './queue.js';

export const ignore = (): void => {};

/** A promise that is settled from outside. */
export class Outcome {
  readonly promise: Promise<void>;
  resolve!: () => void;
  reject!: (error: unknown) => void;

  constructor() {
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }
}

/** An op on a stream, whose promise the user holds. */
export class Work implements Pending {
  id = 0;
  /** The op before it in its stream. */
  after = 0;
  protected stream!: Stream;

  constructor(
    private readonly outcome: Pick<Outcome, 'promise' | 'resolve' | 'reject'>,
    /** Whether the user named the stream, and so may rely on its `synchronize` for errors. */
    private readonly explicit: boolean,
    private readonly allocations: readonly (Allocation | undefined)[] = [],
  ) {}

  /** Takes the next place in a stream. The caller then posts the op's command. */
  enter(stream: Stream): void {
    this.stream = stream;
    this.after = stream.tail;
    if (stream.needs) stream.queue.commands.postObject({ type: 'needs', ids: stream.needs });
    stream.needs = undefined;
    stream.tail = this.id = stream.queue.track(this);
    stream.pending++;
    for (const allocation of this.allocations) if (allocation) allocation.users++;
  }

  submit(stream: Stream, command: OpCommand): void {
    this.enter(stream);
    stream.queue.commands.postObject({ ...command, id: this.id, after: this.after });
    stream.queue.commands.ring();
  }

  done(_time: number): void {
    this.leave();
    this.outcome.resolve();
  }

  failed(record: ErrorRecord, poisons: boolean): void {
    const error = this.errorFor(record);
    this.leave();
    if (this.explicit || poisons) this.stream.owner.errors.push({ id: this.id, error });
    if (this.explicit) this.outcome.promise.catch(ignore);
    this.outcome.reject(error);
  }

  protected errorFor(record: ErrorRecord): HcclError {
    return fromRecord(record);
  }

  protected leave(): void {
    this.stream.pending--;
    for (const allocation of this.allocations) if (allocation) allocation.users--;
  }
}

/** A point in a stream. It does nothing, so its own errors are those of the work before it. */
class Mark extends Work {
  time: number | undefined;
  private readonly reached: Outcome;

  constructor(reached: Outcome = new Outcome()) {
    super(reached, false);
    this.reached = reached;
    reached.promise.catch(ignore);
  }

  get promise(): Promise<void> {
    return this.reached.promise;
  }

  place(stream: Stream, alsoAfter: number, forgives: boolean): this {
    this.enter(stream);
    stream.queue.commands.post(MARK, this.id, this.after, alsoAfter, forgives ? 1 : 0);
    stream.queue.commands.ring();
    return this;
  }

  override done(time: number): void {
    this.time = time;
    super.done(time);
  }

  override failed(record: ErrorRecord): void {
    super.failed(record, false);
  }
}

export class Event {
  /** @internal */
  constructor(/** @internal */ readonly mark: Mark) {}

  /** Resolves once the stream has reached this event. */
  async synchronize(): Promise<void> {
    await this.mark.promise;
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
  /** @internal The last op queued. */
  tail = 0;
  /** @internal */
  pending = 0;
  /** @internal The ops, on any stream, whose results the next op here uses. */
  needs: readonly number[] | undefined = undefined;
  /** @internal Errors that no `synchronize` has reported yet. */
  errors: { id: number; error: HcclError }[] = [];
  /** @internal The stream that this is a branch of, or itself. */
  owner: Stream = this;

  /** @internal */
  constructor(/** @internal */ readonly queue: DeviceQueue) {}

  /** @internal Whether work that is queued now would start at once. */
  get isClear(): boolean {
    return this.pending === 0 && this.needs === undefined;
  }

  /** Resolves when all work queued so far is done, and rejects with its first error. */
  async synchronize(): Promise<void> {
    const mark = new Mark().place(this, 0, true);
    const inherited = await mark.promise.catch((error: unknown) => error);
    const first = this.errors.find(({ id }) => id < mark.id);
    this.errors = this.errors.filter(({ id }) => id > mark.id);
    if (first ?? inherited) throw first?.error ?? inherited;
  }

  record(): Event {
    return new Event(new Mark().place(this, 0, false));
  }

  /** Holds later work on this stream until the event is reached. */
  wait(event: Event): void {
    if (!(event instanceof Event)) throw badArgument(`wait: ${show(event)} is not an event`);
    new Mark().place(this, event.mark.id, false);
  }

  /** @internal Holds later work until a time on this machine's clock. */
  holdUntil(until: number): void {
    new Mark().submit(this, { type: 'hold', until });
  }

  /** @internal A stream that begins where this one now ends. `join` brings it back. */
  branch(): Stream {
    return Object.assign(new Stream(this.queue), { tail: this.tail, pending: this.pending, owner: this.owner });
  }

  /** @internal */
  join(branches: readonly Stream[]): void {
    new Mark().submit(this, { type: 'join', others: branches.map((branch) => branch.tail) });
  }
}

export function checkStream(stream: unknown, what: string): asserts stream is Stream | undefined {
  if (stream !== undefined && !(stream instanceof Stream))
    throw badArgument(`${what}: stream is ${show(stream)}, not one from createStream`);
}
