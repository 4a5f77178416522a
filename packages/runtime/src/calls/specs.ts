// Makes the spec of a call, or finds it in its communicator's cache.
import { check, type DType, TEXT } from '@hccl/base';
import { type CallKind, type CallSpec, isCollective, type Layout, perRoundOf } from '@hccl/device';
import { isChoice, type Pattern, traitsOf } from '@hccl/schedule';
import type { HostComm } from '../host-comm.js';
import type { CachedSpec } from '../spec-cache.js';
import { NO_BLOCKS, packedLayout } from './layouts.js';

/** A spec without what follows from the communicator's settings. */
export type SpecFields = Omit<CallSpec, 'perRound'>;

/** The fields of a collective whose blocks are all of one size. */
export interface EvenFields extends Omit<SpecFields, 'send' | 'recv'> {
  kind: Pattern;
  counts: number;
}

function checkAlgorithm(comm: HostComm, { kind, algorithm }: SpecFields): void {
  if (algorithm === undefined || isChoice(algorithm)) return;
  const name = check(`${kind}: algorithm`, algorithm, { ...TEXT, expected: 'a name' });
  // A call that has no algorithm ignores a real one, so that one options object can serve all calls.
  if (isCollective(kind)) comm.world.catalog.fitting(name, kind, comm.topology);
  else comm.world.catalog.get(name);
}

export function newSpec(comm: HostComm, key: string, fields: SpecFields): CachedSpec {
  checkAlgorithm(comm, fields);
  return {
    key,
    id: 0,
    stagings: [],
    spec: { ...fields, perRound: perRoundOf(fields, comm.size, comm.world.settings) },
  };
}

export function specFor(comm: HostComm, fields: SpecFields): CachedSpec {
  // The algorithm has not been checked yet, and may be anything.
  if (typeof fields.algorithm !== 'string') checkAlgorithm(comm, fields);
  const key = JSON.stringify(fields);
  return comm.specs.get(key) ?? newSpec(comm, key, fields);
}

const isSame = (a: CallSpec, b: EvenFields): boolean =>
  a.kind === b.kind &&
  a.counts === b.counts &&
  a.dtype === b.dtype &&
  a.root === b.root &&
  a.op === b.op &&
  a.algorithm === b.algorithm &&
  a.fused === b.fused &&
  a.objectCall === b.objectCall;

export function evenSpec(comm: HostComm, fields: EvenFields): CachedSpec {
  const { specs } = comm;
  // Most calls repeat the last one, and building a key would be much of a small call's cost on the host.
  if (specs.last && isSame(specs.last.spec, fields)) return specs.last;
  const { kind, dtype, op, root, counts, algorithm, fused, objectCall } = fields;
  const key = `${kind} ${dtype} ${op} ${root} ${counts} ${algorithm} ${fused} ${objectCall}`;
  specs.last = specs.get(key) ?? newSpec(comm, key, { ...fields, ...evenLayouts(comm, fields) });
  return specs.last;
}

function evenLayouts({ rank, size }: HostComm, { kind, root, counts }: EvenFields): Pick<CallSpec, 'send' | 'recv'> {
  const { inputs, outputs } = traitsOf(kind);
  const layoutOf = (blocks: number[]): Layout => packedLayout(blocks.map(() => counts));
  return { send: layoutOf(inputs(rank, size, root)), recv: layoutOf(outputs(rank, size, root)) };
}

/** The fields of a call that reduces nothing, and has no buffers until its caller adds them. */
export function plainFields(kind: CallKind, dtype: DType, counts: number, algorithm: string | undefined): SpecFields {
  return { kind, dtype, op: 'sum', root: 0, algorithm, counts, send: NO_BLOCKS, recv: NO_BLOCKS };
}
