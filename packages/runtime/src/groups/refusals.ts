// No call throws: one with a bad argument gives a promise that is already rejected. HCCL's C interface and
// `synchronizeSync` must throw its error, so such promises are remembered.
import { ignore } from '@hccl/base';

const reasons = new WeakMap<Promise<unknown>, unknown>();

export function refusal(error: unknown): Promise<never> {
  const promise = Promise.reject(error);
  reasons.set(promise, error);
  return promise;
}

/** Throws at once what a refused call would reject with. */
export function throwIfRefused(promise: Promise<unknown>): void {
  if (!reasons.has(promise)) return;
  const error = reasons.get(promise);
  reasons.delete(promise);
  promise.catch(ignore);
  throw error;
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
