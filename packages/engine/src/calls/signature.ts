import { fingerprint } from '@hccl/base';
import type { Settings } from '@hccl/cluster';
import { traitsOf } from '@hccl/schedule';
import type { CallSpec, Facts } from '../spec.js';

const listOf = (counts: readonly number[]): string =>
  counts.length <= 16
    ? `[${counts.join(', ')}]`
    : `[${counts.slice(0, 12).join(', ')}, ...] (digest ${fingerprint(counts)})`;

/** What ranks must agree on in a call. The settings are in it because `init` did not compare a sub-communicator's own. */
export function signatureOf(spec: CallSpec, { algorithm, deterministic, bufferSizeMiB }: Settings): Facts {
  const { kind, counts, dtype } = spec;
  if (kind === 'barrier' || kind === 'split') return { collective: kind };
  const rounds: Facts = bufferSizeMiB < 64 ? { 'buffer size': `${bufferSizeMiB} MiB` } : {};
  if (kind === 'send' || kind === 'recv') return { count: String(counts), dtype, ...rounds };
  const { reduces, rooted } = traitsOf(kind);
  const byDefault =
    algorithm.name ??
    (Object.keys(algorithm.levels).length > 0 ? JSON.stringify(Object.entries(algorithm.levels).sort()) : undefined);
  return {
    collective: kind,
    ...(kind !== 'allToAllV' && (typeof counts === 'number' ? { count: String(counts) } : { counts: listOf(counts) })),
    dtype,
    ...(reduces && { op: spec.op }),
    ...(rooted && { root: String(spec.root) }),
    algorithm: spec.algorithm ?? (byDefault ? `${byDefault} (by default)` : 'auto'),
    ...(reduces && deterministic === 'strict' && { deterministic }),
    ...rounds,
    ...(spec.fused !== undefined && { group: spec.fused }),
  };
}
