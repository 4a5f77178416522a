import { types } from 'node:util';
import { badArgument, show } from '@hccl/base';
import { ignore } from '@hccl/device';
import { submit } from './call-work.js';
import { submitGroup } from './group-order.js';
import type { Request } from './requests.js';

interface OpenGroup {
  requests: Request[];
  /** The promise that its latest call handed out. */
  last: unknown;
  refusal: unknown;
  /** For each level of nesting, how many requests came before it. */
  starts: number[];
}

/** A group spans communicators, as in HCCL. */
let open: OpenGroup | undefined;

const refusals = new WeakMap<Promise<unknown>, unknown>();

/** Throws at once what a refused call would reject with. */
export function throwIfRefused(promise: Promise<unknown>): void {
  if (!refusals.has(promise)) return;
  promise.catch(ignore);
  throw refusals.get(promise);
}

/** A call that is never made. In a group, it takes the whole group with it. */
export function refuse(error: unknown): Promise<never> {
  const promise = Promise.reject(error);
  refusals.set(promise, error);
  if (open) {
    open.refusal ??= error;
    open.last = promise;
    promise.catch(ignore);
  }
  return promise;
}

export function issue(request: Request): Promise<void> {
  if (!open) submit(request);
  else {
    open.requests.push(request);
    open.last = request.outcome.promise;
  }
  return request.outcome.promise;
}

/** Settles only when all have, so that no buffer is still in use by then. */
function together(requests: readonly Request[]): Promise<void> {
  let left = requests.length;
  let failure: unknown;
  const all = new Promise<void>((resolve, reject) => {
    const end = (): void => void (--left <= 0 && (failure ? reject(failure) : resolve()));
    const fail = (error: unknown): void => {
      failure ??= error;
      end();
    };
    for (const { outcome } of requests) outcome.promise.then(end, fail);
    if (left === 0) resolve();
  });
  if (requests.every((request) => request.explicit)) all.catch(ignore);
  return all;
}

export const isInGroup = (): boolean => open !== undefined;

export function startGroup(): void {
  (open ??= { requests: [], last: undefined, refusal: undefined, starts: [] }).starts.push(open.requests.length);
}

/** Only the outermost end queues the calls. With a `problem`, none of them is made. */
export function endGroup(problem?: unknown): Promise<void> {
  const group = open;
  if (!group) return refuse(badArgument('a group was ended that was never started'));
  const requests = group.requests.slice(group.starts.pop());
  const all = together(requests);
  group.refusal ??= problem;
  if (group.starts.length > 0) {
    all.catch(ignore);
    return (group.last = all);
  }
  open = undefined;
  try {
    if (group.refusal !== undefined) throw group.refusal;
    submitGroup(requests);
    return all;
  } catch (error) {
    all.catch(ignore);
    for (const { outcome } of requests) outcome.reject(error);
    return refuse(error);
  }
}

export function runGroup(calls: () => unknown): Promise<void> {
  const mustBeSync = 'group: the callback must not be async. Make the calls without awaiting them, and await the group';
  if (typeof calls !== 'function') return refuse(badArgument(`group: ${show(calls)} is not a function`));
  if (types.isAsyncFunction(calls)) return refuse(badArgument(mustBeSync));
  startGroup();
  try {
    const result = calls();
    // An arrow function returns its last call's promise without meaning to.
    if (!types.isPromise(result) || result === open!.last) return endGroup();
    result.catch(ignore);
    return endGroup(badArgument(mustBeSync));
  } catch (error) {
    return endGroup(error ?? badArgument('group: the callback threw'));
  }
}
