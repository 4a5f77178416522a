// Every call passes through here. It is queued at once, unless a group is open, which collects calls until its end. As in
// HCCL, groups nest, and one group spans all communicators of a process.
import { types } from 'node:util';
import { badArgument, ignore, show, type Events } from '@hccl/base';
import { deferredFor, followUnwatched, type MissingResults, wasThrownSync, whenWatched } from '@hccl/device';
import type { Call } from '../calls/call.js';
import { queueCall } from '../calls/queue-call.js';
import { sequenceOfCall } from '../calls/skipped-calls.js';
import type { HostEvents } from '../host-events.js';
import { queueGroup } from './group-order.js';
import { FreshRefusals, refusal, type UnmadeCall } from './refusals.js';

const MUST_BE_SYNC = 'group: the callback must not be async. Make the calls without awaiting them, and await the group';

interface OpenGroup {
  calls: Call[];
  /** The promise that its latest call handed out. */
  lastPromise: unknown;
  /** Why none of its calls will be made. */
  refusal: unknown;
  /** For each level of nesting, how many calls came before it. */
  starts: number[];
}

const unmade = ({ comm, cached, tag, stream, isStreamNamed, recv }: Call): UnmadeCall => ({
  comm,
  sequence: sequenceOfCall(cached, tag),
  stream: isStreamNamed ? stream : undefined,
  output: recv,
});

/** Settles only when all the calls have, so that no buffer is still in use by then. It gives the first error. */
function allEnded(calls: readonly Call[]): Promise<void> {
  // The user may rely on the streams' `synchronize` for errors.
  const mayBeIgnored = calls.every((call) => call.isStreamNamed);
  const all = deferredFor(mayBeIgnored);
  const done: Call[] = [];
  let left = calls.length;
  let failure: unknown;
  const onEnded = (): void => {
    if (--left > 0) return;
    if (!failure) return all.resolve();
    for (const call of done) call.comm.world.host.spoilt.onDoneInVain(call);
    if (wasThrownSync(failure)) followUnwatched(all.promise);
    all.reject(failure);
  };
  const onFailed = (error: unknown): void => {
    failure ??= error;
    onEnded();
  };
  for (const call of calls) {
    const onDone = (): void => {
      done.push(call);
      onEnded();
    };
    followUnwatched(call.deferred.promise, onDone, onFailed);
  }
  if (left === 0) all.resolve();
  if (mayBeIgnored) followUnwatched(all.promise);
  // A program that watches a group sees the failures of all its calls.
  whenWatched(all.promise, () => calls.forEach((call) => call.isStreamNamed && call.deferred.promise.catch(ignore)));
  return all.promise;
}

export class Groups {
  readonly freshRefusals = new FreshRefusals();
  private open: OpenGroup | undefined;

  constructor(
    private readonly missing: MissingResults,
    private readonly events: Events<HostEvents>,
  ) {}

  get isOpen(): boolean {
    return this.open !== undefined;
  }

  /** `T` is what the call resolves to. */
  issue<T = void>(call: Call): Promise<T> {
    const { open } = this;
    const { promise } = call.deferred;
    if (open) {
      open.calls.push(call);
      open.lastPromise = promise;
    } else queueCall(call);
    return promise as Promise<T>;
  }

  /** Stands for a call that is never made. In a group, none of the others is made either. */
  refuse(error: unknown, calls: readonly UnmadeCall[] = []): Promise<never> {
    const { open } = this;
    const promise = refusal(this.missing, error, calls);
    if (open) {
      open.refusal ??= error;
      open.lastPromise = promise;
      promise.catch(ignore);
    } else this.freshRefusals.add(promise);
    return promise;
  }

  start(): void {
    this.open ??= { calls: [], lastPromise: undefined, refusal: undefined, starts: [] };
    this.open.starts.push(this.open.calls.length);
  }

  /** Only the outermost end queues the calls. With a `problem`, none of them is made. */
  end(problem?: unknown): Promise<void> {
    const group = this.open;
    if (!group) return this.refuse(badArgument('a group was ended that was never started'));
    const calls = group.calls.slice(group.starts.pop());
    const ended = allEnded(calls);
    group.refusal ??= problem;
    if (group.starts.length > 0) {
      followUnwatched(ended);
      group.lastPromise = ended;
      return ended;
    }
    this.open = undefined;
    try {
      if (group.refusal !== undefined) throw group.refusal;
      this.queue(calls, ended);
      return ended;
    } catch (error) {
      followUnwatched(ended);
      for (const { deferred } of calls) deferred.reject(error);
      return this.refuse(error, calls.map(unmade));
    }
  }

  run(makeCalls: () => unknown): Promise<void> {
    if (typeof makeCalls !== 'function') return this.refuse(badArgument(`group: ${show(makeCalls)} is not a function`));
    if (types.isAsyncFunction(makeCalls)) return this.refuse(badArgument(MUST_BE_SYNC));
    this.start();
    try {
      const result = makeCalls();
      // An arrow function returns its last call's promise without meaning to.
      if (!types.isPromise(result) || result === this.open!.lastPromise) return this.end();
      result.catch(ignore);
      return this.end(badArgument(MUST_BE_SYNC));
    } catch (error) {
      return this.end(error ?? badArgument('group: the callback threw'));
    }
  }

  private queue(calls: Call[], ended: Promise<void>): void {
    this.events.groupQueueing?.();
    try {
      queueGroup(calls);
    } finally {
      this.events.groupQueued?.([ended, ...calls.map(({ deferred }) => deferred.promise)]);
    }
  }
}
