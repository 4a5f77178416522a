// What ranks must agree on in a call. Its digest goes in every frame, and its fields are what a mismatch's error shows.
import { describeAlgoSetting, MAX_ROUND_MIB, type Settings } from '@hccl/settings';
import { fingerprint } from '@hccl/base';
import { type CallSpec, isControlCall, isPointToPoint, type Signature } from '@hccl/device';
import { traitsOf } from '@hccl/schedule';

const MAX_COUNTS_LISTED = 16;
/** Of a longer list, which a digest then stands for. */
const COUNTS_SAMPLED = 12;

function describeCounts(counts: CallSpec['counts']): Signature {
  if (typeof counts === 'number') return { count: String(counts) };
  if (counts.length <= MAX_COUNTS_LISTED) return { counts: `[${counts.join(', ')}]` };
  return { counts: `[${counts.slice(0, COUNTS_SAMPLED).join(', ')}, ...] (digest ${fingerprint(counts)})` };
}

/** Some settings are in it, because `init` did not compare a sub-communicator's own. */
function describeCall(spec: CallSpec, { algorithm, deterministic, bufferSizeMiB }: Settings): Signature {
  const { kind, counts, dtype, objectCall } = spec;
  if (isControlCall(kind)) return { collective: kind };
  const roundSize: Signature = bufferSizeMiB < MAX_ROUND_MIB ? { 'buffer size': `${bufferSizeMiB} MiB` } : {};
  const data: Signature =
    objectCall === undefined ? { ...(kind !== 'allToAllV' && describeCounts(counts)), dtype } : {};
  if (isPointToPoint(kind)) return { ...data, ...(objectCall && { data: 'object' }), ...roundSize };
  if (kind === 'scan')
    return { collective: kind, ...data, op: spec.op, exclusive: String(spec.isExclusive), ...roundSize };
  const { reduces, rooted } = traitsOf(kind);
  const byDefault = describeAlgoSetting(algorithm);
  return {
    collective: objectCall ?? kind,
    ...data,
    ...(reduces && { op: spec.op }),
    ...(rooted && { root: String(spec.root) }),
    algorithm: spec.algorithm ?? (byDefault ? `${byDefault} (by default)` : 'auto'),
    ...(reduces && deterministic === 'strict' && { deterministic }),
    ...roundSize,
    ...(spec.fused !== undefined && { group: spec.fused }),
  };
}

export const signatureOf = (spec: CallSpec, settings: Settings): Signature => ({
  ...describeCall(spec, settings),
  ...(spec.skipped && { 'refused calls just before it': String(spec.skipped) }),
});
