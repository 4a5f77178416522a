// No call throws: one with a bad argument gives a promise that is already rejected. HCCL's C interface and
// `synchronizeSync` must throw its error, so such promises are remembered.
import { ignore } from '@hccl/base';
import { type MissingResults, reportByStream } from '@hccl/device';
import type { HostComm } from '../host-comm.js';

const throwers = new WeakMap<Promise<unknown>, () => never>();

/** A call that is never made, as far as its arguments say. */
export interface UnmadeCall {
  comm: HostComm;
  sequence: string;
  /** The one that it named, if any. */
  stream: unknown;
  output: unknown;
}

export function refusal(missing: MissingResults, error: unknown, calls: readonly UnmadeCall[]): Promise<never> {
  const promise = Promise.reject(error);
  missing.onRefused(
    error,
    calls.map(({ output }) => output),
  );
  for (const { comm, sequence } of calls) comm.skipped.add(sequence, error);
  for (const stream of new Set(calls.map((call) => call.stream))) reportByStream(stream, promise, error);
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
