// The keys of a workload file, and what each may hold.
import * as v from 'valibot';
import { anyList, byName, closedObject, decimal, type Field, label, list, whole } from '@hccl/files';
import { formatBytes } from '@hccl/base';
import { COLLECTIVES } from '@hccl/schedule';
import {
  MAX_CALL_BYTES,
  MAX_COMPUTE_US,
  MAX_OPS,
  MAX_WORKLOAD_RANKS,
  type SendOp,
  type WorkloadOp,
} from './workload.js';

const VERSION_NUMBER = 1;

const bytes = v.pipe(whole(0), v.maxValue(MAX_CALL_BYTES, `at most ${formatBytes(MAX_CALL_BYTES)}`));
const microseconds = decimal(0, MAX_COMPUTE_US);
const rank = whole(0);
const matrix = list(list(bytes));

const listOr = <L, S>(asList: Field<L>, single: Field<S>): Field<L | S> =>
  v.lazy((input): Field<L | S> => (Array.isArray(input) ? asList : single));

const CALLS = [...COLLECTIVES, 'barrier'] as const;
const callNamed = (name: unknown): unknown =>
  CALLS.find((call) => call.toLowerCase() === String(name).replace(/[_-]/g, '').toLowerCase());

const common = {
  id: v.optional(label),
  name: v.optional(label),
  stream: v.optional(label),
  after: v.optional(
    listOr(
      anyList(label),
      v.pipe(
        label,
        v.transform((id) => [id]),
      ),
    ),
  ),
};

const OPS_BY_KEY = {
  computeUs: closedObject({
    computeUs: listOr(list(microseconds), microseconds),
    group: v.optional(label),
    ranks: v.optional(list(rank)),
    ...common,
  }),
  collective: closedObject({
    collective: v.pipe(
      v.unknown(),
      v.transform(callNamed),
      v.picklist(CALLS, `one of ${CALLS.join(', ').toLowerCase()}`),
    ),
    group: v.optional(label),
    bytes: v.optional(bytes),
    matrix: v.optional(listOr(matrix, label)),
    blocks: v.optional(list(bytes)),
    root: v.optional(rank),
    algorithm: v.optional(label),
    ...common,
  }),
  send: closedObject({
    send: v.pipe(list(v.pipe(anyList(rank), v.length(2, 'a pair of ranks, as in [[0, 1]]')))),
    bytes,
    ...common,
  }) as Field<SendOp>,
};

const NO_OP = v.custom<never>(() => false, 'an object with one of the keys computeUs, collective and send');

const op = v.lazy((input): Field<WorkloadOp> => {
  const [, schema = NO_OP] = Object.entries(OPS_BY_KEY).find(([key]) => Object.hasOwn(input ?? {}, key)) ?? [];
  return schema;
});

const anything = v.optional(v.unknown());

export const workloadSchema = closedObject({
  version: v.optional(
    v.pipe(whole(0), v.value(VERSION_NUMBER, `${VERSION_NUMBER}, the only one that this release reads`)),
  ),
  name: anything,
  description: anything,
  $schema: anything,
  ranks: v.pipe(whole(1), v.maxValue(MAX_WORKLOAD_RANKS, `at most ${MAX_WORKLOAD_RANKS}`)),
  assumptions: v.optional(anyList(label)),
  groups: v.optional(byName(list(list(rank)))),
  matrices: v.optional(byName(matrix)),
  ops: v.pipe(anyList(op, MAX_OPS), v.minLength(1, 'a list that is not empty')),
});
