// The promise of work on a named stream. A program may ignore it and rely on the stream's `synchronize`, so its rejection
// tells the program nothing unless something is attached to it.
import { Deferred, ignore } from '@hccl/base';

type Handler<A, R> = ((argument: A) => R | PromiseLike<R>) | null;

class WatchedPromise<T> extends Promise<T> {
  #isWatched = false;
  #onWatched: (() => void) | undefined;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  /** `await`, `catch` and `Promise.all` all come through here. */
  override then<A = T, B = never>(onDone?: Handler<T, A>, onFailed?: Handler<unknown, B>): Promise<A | B> {
    this.#isWatched = true;
    this.#onWatched?.();
    this.#onWatched = undefined;
    return super.then(onDone, onFailed);
  }

  whenWatched(action: () => void): void {
    if (this.#isWatched) action();
    else this.#onWatched = action;
  }
}

export const deferredFor = <T = void>(isStreamNamed: boolean): Deferred<T> =>
  new Deferred<T>(isStreamNamed ? (WatchedPromise as PromiseConstructor) : Promise);

/** Any other promise counts as watched, since Node reports a rejection that nothing handles. */
export function whenWatched(promise: Promise<unknown>, action: () => void): void {
  if (promise instanceof WatchedPromise) promise.whenWatched(action);
  else action();
}

/** As `then`, for our own handlers, which tell the program nothing. */
export function followUnwatched(
  promise: Promise<unknown>,
  onDone: () => void = ignore,
  onFailed: (error: unknown) => void = ignore,
): void {
  void Promise.prototype.then.call(promise, onDone, onFailed);
}
