// No call throws: one with a bad argument gives a promise that is already rejected. HCCL's C interface and
// `synchronizeSync` must throw its error, so such promises are remembered.
import { ignore } from '@hccl/base';
import type { MissingResults } from '@hccl/device';

const throwers = new WeakMap<Promise<unknown>, () => never>();

/** `outputs` are the arrays that the refused work should have written, as far as its arguments say. */
export function refusal(missing: MissingResults, error: unknown, outputs: readonly unknown[]): Promise<never> {
  const promise = Promise.reject(error);
  missing.onRefused(error, outputs);
  throwers.set(promise, () => {
    missing.onSeen(error);
    throw error;
  });
  return promise;
}

/** Throws at once what a refused call would reject with. */
export function throwIfRefused(promise: Promise<unknown>): void {
  const thrower = throwers.get(promise);
  if (!thrower) return;
  throwers.delete(promise);
  promise.catch(ignore);
  thrower();
}

/** The refusals since the program last yielded, which it cannot have seen yet. */
export class FreshRefusals {
  private promises: Promise<unknown>[] = [];

  add(promise: Promise<unknown>): void {
    if (this.promises.push(promise) === 1) queueMicrotask(() => (this.promises = []));
  }

  /** All of them then count as handled. */
  throwFirst(): void {
    const promises = this.promises.splice(0);
    for (const promise of promises) promise.catch(ignore);
    promises.forEach(throwIfRefused);
  }
}
