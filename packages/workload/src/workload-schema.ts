// The keys of a workload file, and what each may hold.
import * as v from 'valibot';
import { anyList, byName, closedObject, decimal, type Field, label, list, whole } from '@hccl/files';
import { DTYPE_ALIASES, DTYPES, formatBytes, OPS } from '@hccl/base';
import {
  callNamed,
  CALLS,
  type Entry,
  MAX_CALL_BYTES,
  MAX_COMPUTE_US,
  MAX_WORKLOAD_RANKS,
  MAX_WRITTEN_OPS,
  type Pair,
} from './workload.js';

const bytes = v.pipe(whole(0), v.maxValue(MAX_CALL_BYTES, `at most ${formatBytes(MAX_CALL_BYTES)}`));
const microseconds = decimal(0, MAX_COMPUTE_US);
const rank = whole(0);
const matrix = list(list(bytes));

const listOr = <L, S>(asList: Field<L>, single: Field<S>): Field<L | S> =>
  v.lazy((input): Field<L | S> => (Array.isArray(input) ? asList : single));

const oneOf = <T extends string>(names: readonly T[], read: (name: string) => unknown = (name) => name): Field<T> =>
  v.pipe(
    v.unknown(),
    v.transform((name) => read(String(name).trim().toLowerCase())),
    v.picklist(names, `one of ${names.join(', ').toLowerCase()}`),
  );

const dtype = v.optional(oneOf(DTYPES, (name) => DTYPE_ALIASES[name] ?? name));
const pairs = list(v.pipe(anyList(rank), v.length(2, 'a pair of ranks, as in [[0, 1]]'))) as Field<Pair[]>;
const listOfOneId = v.pipe(label, v.transform(Array.of<string>));

const common = {
  id: v.optional(label),
  name: v.optional(label),
  stream: v.optional(label),
  after: v.optional(listOr(anyList(label), listOfOneId)),
};

const entry = v.lazy((input): Field<Entry> => {
  const [, schema = NO_ENTRY] = Object.entries(BY_KEY).find(([key]) => Object.hasOwn(input ?? {}, key)) ?? [];
  return schema as Field<Entry>;
});
const entries = v.pipe(anyList(entry, MAX_WRITTEN_OPS), v.minLength(1, 'a list that is not empty'));

const BY_KEY: Record<string, Field<unknown>> = {
  computeUs: closedObject({
    computeUs: listOr(list(microseconds), microseconds),
    group: v.optional(label),
    ranks: v.optional(list(rank)),
    ...common,
  }),
  collective: closedObject({
    collective: oneOf(CALLS, callNamed),
    group: v.optional(label),
    bytes: v.optional(bytes),
    matrix: v.optional(listOr(matrix, label)),
    blocks: v.optional(list(bytes)),
    root: v.optional(rank),
    algorithm: v.optional(label),
    dtype,
    op: v.optional(oneOf(OPS)),
    ...common,
  }),
  send: closedObject({ send: listOr(pairs, label), bytes, dtype, ...common }),
  repeat: closedObject({ repeat: whole(1), ops: entries }),
};

const NO_ENTRY = v.custom(() => false, 'an object with one of the keys computeUs, collective and send, or with repeat');

const anything = v.optional(v.unknown());

export const workloadSchema = closedObject({
  version: v.optional(v.pipe(whole(0), v.values([1, 2], '1 or 2, the only ones that this release reads')), 1),
  name: anything,
  description: anything,
  $schema: anything,
  ranks: v.pipe(whole(1), v.maxValue(MAX_WORKLOAD_RANKS, `at most ${MAX_WORKLOAD_RANKS}`)),
  assumptions: v.optional(anyList(label)),
  groups: v.optional(byName(list(list(rank)))),
  matrices: v.optional(byName(matrix)),
  pairs: v.optional(byName(pairs)),
  ops: entries,
});
