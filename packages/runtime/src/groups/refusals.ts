// No call throws: one with a bad argument gives a promise that is already rejected. HCCL's C interface must throw at
// once, so such promises are remembered.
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
  promise.catch(ignore);
  throw reasons.get(promise);
}
