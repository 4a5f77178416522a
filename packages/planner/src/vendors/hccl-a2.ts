// What HCCL runs on an A2 and on a 910A, after the selectors of its operators. It is the rule for single operators that
// the host expands, which is HCCL's default, and not for graphs or for kernels on the vector cores.
import { formatBytes, KIB, MIB } from '@hccl/base';
import type { Collective } from '@hccl/schedule';
import { prefersHalving, type HcclCall, type LibraryChoice } from './call.js';

const PIPELINE_BLOCK_BYTES = 32 * KIB;
const PIPELINE_ALL_REDUCE_BYTES_PER_RANK = MIB;
const PIPELINE_ALL_TO_ALL_BUFFER_BYTES = 80 * MIB;
/** Below this, an A2's all-reduce has a variant that cannot use NB. */
const SMALL_ALL_REDUCE_BYTES = 512 * KIB;
/** Up to these, one 910A server of 4 or 8 devices doubles recursively. */
const DOUBLING_BYTES: Partial<Record<Collective, [bytes: number, algorithm: string]>> = {
  allReduce: [MIB, 'rd'],
  reduceScatter: [256 * KIB, 'rhd'],
};

/** What each operator can run between servers, besides the pipeline. */
const BETWEEN_SERVERS: Partial<Record<Collective, string[]>> = {
  allReduce: ['ring', 'rhd', 'nhr', 'nb'],
  reduceScatter: ['ring', 'rhd', 'nhr', 'nb'],
  allGather: ['ring', 'rhd', 'nhr', 'nb'],
  broadcast: ['rhd', 'nhr', 'nb'],
  reduce: ['ring', 'rhd'],
  scatter: ['ring', 'nhr', 'nb'],
  reduceScatterV: ['ring', 'nhr', 'nb'],
  allGatherV: ['ring', 'nhr', 'nb'],
};

const WHOLE_RING: LibraryChoice = { algorithm: 'ring', reason: 'unequal servers fall back to one ring over all ranks' };
const IN_ONE_SERVER = 'inside one server the hardware decides';

/** The fixed rule, and what each operator makes of a choice that it does not have. */
function byFixedRule({ collective, servers, asked }: HcclCall, inside: string, heeds: string[]): LibraryChoice {
  const offered = BETWEEN_SERVERS[collective]!;
  const preferred = asked ?? (prefersHalving(servers) ? 'rhd' : 'ring');
  const fallback = collective.endsWith('V') ? 'nhr' : offered[0];
  const between = offered.includes(preferred) ? preferred : fallback;
  return { algorithm: `${inside}+${between}`, reason: `its fixed rule for ${servers} servers`, heeds };
}

function allToAll(call: HcclCall, hasPipeline: boolean): LibraryChoice {
  if (!call.areServersEqual || call.devices === 1)
    return { algorithm: 'pairwise', reason: 'servers are unequal or hold one device' };
  const heeds = hasPipeline ? ['pipeline', 'pairwise'] : ['pairwise'];
  const algorithm = call.asked ?? (hasPipeline ? 'pipeline' : 'mesh+pairwise');
  return { algorithm, reason: 'servers are equal and hold several devices', heeds: call.servers > 1 ? heeds : [] };
}

export function choiceOnA2(call: HcclCall): LibraryChoice {
  const { collective, pattern, bytes, servers, devices, asked } = call;
  if (servers === 1) return { algorithm: 'mesh', reason: IN_ONE_SERVER };
  if (pattern === 'allToAll') return allToAll(call, call.bufferBytes >= PIPELINE_ALL_TO_ALL_BUFFER_BYTES);
  if (!call.areServersEqual) return WHOLE_RING;

  const canPipeline = call.isSliced && call.reducesInFlight && devices > 1;
  const lacksNb = pattern === 'allReduce' && bytes < SMALL_ALL_REDUCE_BYTES && devices > 2 && call.reducesInFlight;
  const heeds = BETWEEN_SERVERS[collective]!.filter((name) => name !== 'nb' || !lacksNb);
  if (canPipeline) heeds.push('pipeline');
  if (asked === 'pipeline') return { algorithm: asked, reason: 'HCCL_ALGO asks for it', heeds };
  if (asked || !call.isSliced || collective === 'reduceScatterV') return byFixedRule(call, 'mesh', heeds);

  const [share, threshold] =
    pattern === 'allReduce' ? [bytes / call.ranks, PIPELINE_ALL_REDUCE_BYTES_PER_RANK] : [bytes, PIPELINE_BLOCK_BYTES];
  if (canPipeline && share >= threshold)
    return { algorithm: 'pipeline', reason: `each rank's share is at least ${formatBytes(threshold)}`, heeds };
  // Its estimates give both the same bytes, so the one with fewer steps wins, and the ring on a tie.
  const algorithm = servers - 1 <= Math.ceil(Math.log2(servers)) ? 'mesh+ring' : 'mesh+nhr';
  return { algorithm, reason: 'its estimate gives ring below 4 servers and NHR from 4 up', heeds };
}

export function choiceOn910a(call: HcclCall): LibraryChoice {
  const { collective, pattern, servers, devices } = call;
  if (pattern === 'allToAll') return allToAll(call, false);
  if (!call.areServersEqual) return WHOLE_RING;
  const inside = { 4: 'mesh', 8: 'double-ring' }[devices] ?? 'ring';
  if (servers > 1) return byFixedRule(call, inside, BETWEEN_SERVERS[collective]!);
  const [limit, algorithm] = DOUBLING_BYTES[collective] ?? [];
  if (algorithm && call.bytes <= limit! && (devices === 4 || devices === 8))
    return { algorithm, reason: `a 910A server doubles recursively up to ${formatBytes(limit!)}` };
  return { algorithm: inside, reason: IN_ONE_SERVER };
}
