// `show`: a schedule step by step, even one that fails its proof.
import { badArgument, elementBytesOf, MIB } from '@hccl/base';
import { type RankTable, shapeOf } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import { bytesOf, problemOfBytes } from '@hccl/planner';
import { type Move, originOf } from '@hccl/schedule';
import { CLUSTER_FLAGS, clusterOf, FABRIC_FLAGS } from './flags/cluster.js';
import { modelsOf } from './flags/fabrics.js';
import { type Flags, type FlagTable, type Listener, text } from './flags/flags.js';
import { collectiveOf, dtypeOf, OP_FLAG, opOf, runnableSizes, SIZE_FLAGS } from './flags/sizes.js';
import { type Shown, shownOf } from './shown-rounds.js';

const MAX_RANKS_SHOWN = 256;

export const SHOW_FLAGS: FlagTable = {
  ...CLUSTER_FLAGS,
  ...FABRIC_FLAGS,
  algo: text('the algorithm to show; auto by default', 'algorithm'),
  bytes: text('the size of the larger buffer, such as 64M; 1M by default'),
  datatype: SIZE_FLAGS.datatype,
  ...OP_FLAG,
  root: SIZE_FLAGS.root,
  rank: text('show only what this rank sends and receives'),
};

export interface ShownSchedule {
  version: 1;
  algorithm: string;
  collective: string;
  shape: string;
  bytes: number;
  steps: { from: number; to: number; bytes: number; reduce: boolean }[][];
  flaw: { message: string; rank: number; step: number; source: string | null } | null;
}

export async function showCall(
  flags: Flags,
  listener: Listener,
): Promise<{ shown: Shown; table: RankTable; network: Network }> {
  const collective = collectiveOf(flags);
  const { table } = clusterOf(flags);
  const ranks = table.topology.length;
  if (ranks > MAX_RANKS_SHOWN)
    throw badArgument(`the limit for showing a schedule is ${MAX_RANKS_SHOWN} ranks, and this cluster has ${ranks}`);
  const [model, other] = await modelsOf(flags, table, listener);
  if (other) throw badArgument('--fabric is given twice');
  const dtype = dtypeOf(flags);
  const root = flags.whole('root', 0, ranks - 1) ?? 0;
  const [bytes] = runnableSizes([flags.bytes('bytes') ?? MIB], collective, ranks, dtype, listener);
  const problem = problemOfBytes(collective, model.topology, bytes, elementBytesOf(dtype), root);
  const algorithm = flags.text('algo');
  const requested = algorithm ?? (model.selector.isAutomatic(collective) ? 'auto' : 'HCCL_ALGO');
  const call = model.resolveCallInto({ problem, dtype, op: opOf(flags), algorithm }, (unproved) => unproved);
  const isPlugin = model.catalog.usesPlugin(call.algorithm.name);
  const shown = shownOf(call, { requested, rank: flags.whole('rank', 0, ranks - 1), isPlugin });
  return { shown, table, network: model.network };
}

/** The steps of all rounds follow each other, so that they add up to what the call really sends. */
export function jsonOfShown({ algorithm, problem, rounds, flaw }: Shown): ShownSchedule {
  const sentIn = (moves: Move[]): object[] =>
    moves.filter(({ send }) => send).map(({ from, to, bytes, reduce }) => ({ from, to, bytes, reduce }));
  const [site] = flaw?.sites ?? [];
  return {
    version: 1,
    algorithm: algorithm.name,
    collective: problem.collective,
    shape: shapeOf(problem.topology),
    bytes: bytesOf(problem),
    steps: rounds.flatMap(({ count, moves }) => Array(count).fill(moves.map(sentIn)).flat()),
    flaw: flaw ? { message: flaw.message, rank: site.rank, step: site.step, source: originOf(site) ?? null } : null,
  };
}
