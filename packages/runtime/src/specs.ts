import { badArgument, show } from '@hccl/base';
import { roundBytesOf } from '@hccl/cluster';
import { type DType, elementBytesOf, type ReduceOp } from '@hccl/device';
import type { CallSpec } from '@hccl/engine';
import { type Collective, type Pattern, roundCount, traitsOf } from '@hccl/schedule';
import { packed } from './arguments.js';
import type { KnownSpec, Member } from './member.js';

export type Shape = Omit<CallSpec, 'perRound'>;

export function newSpec(member: Member, key: string, shape: Shape): KnownSpec {
  const { kind, dtype, algorithm } = shape;
  const { catalog, settings } = member.world;
  const collective = ['barrier', 'split', 'send', 'recv'].includes(kind) ? undefined : (kind as Collective);
  if (algorithm !== undefined && typeof algorithm !== 'string')
    throw badArgument(`${kind}: algorithm is ${show(algorithm)}, not a name`);
  if (algorithm !== undefined && algorithm !== 'auto') {
    if (collective) catalog.fitting(algorithm, collective, member.topology);
    else catalog.get(algorithm);
  }
  const perRound = roundCount(collective ?? 'broadcast', member.size, elementBytesOf(dtype), roundBytesOf(settings));
  return { key, id: 0, spec: { ...shape, perRound } };
}

/** The spec of a collective whose blocks all have `count` elements. */
export function evenSpec(
  member: Member,
  kind: Pattern,
  dtype: DType,
  op: ReduceOp,
  root: number,
  count: number,
  algorithm: string | undefined,
  fused?: string,
): KnownSpec {
  // Most calls repeat the last one, and then even a key is too much.
  const last = member.lastSpec?.spec;
  const sameShape = last?.kind === kind && last.counts === count && last.dtype === dtype && last.root === root;
  if (sameShape && last.op === op && last.algorithm === algorithm && last.fused === fused) return member.lastSpec!;
  const key = `${kind} ${dtype} ${op} ${root} ${count} ${algorithm} ${fused}`;
  const known = member.knownSpec(key);
  if (known) return (member.lastSpec = known);
  const { inputs, outputs } = traitsOf(kind);
  const [send, recv] = [inputs, outputs].map((holding) =>
    packed(holding(member.rank, member.size, root).map(() => count)),
  );
  return (member.lastSpec = newSpec(member, key, {
    kind,
    dtype,
    op,
    root,
    algorithm,
    counts: count,
    send,
    recv,
    fused,
  }));
}

export function specFor(member: Member, shape: Shape): KnownSpec {
  const key = JSON.stringify(shape, (_, value) => (typeof value === 'bigint' ? String(value) : value));
  return member.knownSpec(key) ?? newSpec(member, key, shape);
}
