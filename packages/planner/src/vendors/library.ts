// `library`: what the vendor's library would run for a call, and how to ask HCCL for something else.
import { HCCL_NAMES, serversOf, spans, type RoundSizes } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import { asModules, isTiered, levelsIn, patternOf, type Problem } from '@hccl/schedule';
import { callNameOf, classOf } from '../call-costs.js';
import { hcclCallOf, type DataKind, type LibraryChoice } from './call.js';
import { choiceOn910a, choiceOnA2 } from './hccl-a2.js';
import { choiceOnA3 } from './hccl-a3.js';

const HCCL_RULES = { a2: choiceOnA2, a3: choiceOnA3, '910a': choiceOn910a };

/** NCCL has more protocols and algorithms than these. The fit of each regime makes up for that. */
function ncclStandIn(problem: Problem, network: Network): LibraryChoice | undefined {
  const { collective, topology } = problem;
  const pattern = patternOf(collective);
  if (pattern === 'allToAll') return { algorithm: 'mesh', reason: 'it is a send to each peer' };
  if (pattern !== collective) return undefined;
  if (pattern === 'scatter' || pattern === 'gather') return { algorithm: 'star', reason: 'it is a send for each peer' };
  if (!spans(topology, 'server')) return { algorithm: 'ring', reason: "it stands in for NCCL's Ring" };
  const { ncclAlgo } = network.forCall(classOf(problem)).regime;
  if (pattern === 'allReduce' && ncclAlgo === 'tree')
    return { algorithm: 'ring+tree', reason: "it stands in for NCCL's Tree" };
  return { algorithm: 'multi-ring', reason: "it stands in for NCCL's Ring, on all NICs" };
}

/** Undefined where the library has no such call. `asked` is an algorithm that HCCL_ALGO names for between servers. */
export function libraryChoice(
  problem: Problem,
  data: DataKind,
  network: Network,
  { bufferBytes }: RoundSizes,
  asked?: string,
): LibraryChoice | undefined {
  const { library = 'a2' } = network.fabric;
  if (library === 'nccl') return ncclStandIn(problem, network);
  if (['gather', 'gatherV', 'scatterV'].includes(problem.collective)) return undefined;
  const topology = library === 'a2' ? asModules(problem.topology) : problem.topology;
  const choice = HCCL_RULES[library](hcclCallOf({ ...problem, topology }, data, bufferBytes, asked));
  const hasModules = serversOf(topology).length > serversOf(problem.topology).length;
  const seesServers = levelsIn(choice.algorithm).length > 1 || isTiered(choice.algorithm);
  if (!hasModules || !seesServers) return choice;
  return {
    ...choice,
    algorithm: `${choice.algorithm}@modules`,
    reason: `each module of 8 counts as a server, and ${choice.reason}`,
  };
}

/** The algorithms that HCCL_ALGO can select for a call, each with its line. Empty where HCCL would ignore it. */
export function hcclAlgoLines(
  problem: Problem,
  data: DataKind,
  network: Network,
  sizes: RoundSizes,
): { algorithm: string; line: string }[] {
  const heeds = libraryChoice(problem, data, network, sizes)?.heeds ?? [];
  return heeds.map((name) => ({
    algorithm: libraryChoice(problem, data, network, sizes, name)!.algorithm,
    line: `${callNameOf(problem.collective)}=level0:NA;level1:${HCCL_NAMES[name]}`,
  }));
}
