// `library`: what the vendor's library would run for a call, and how to ask it for something else.
import { HCCL_NAMES, parseAlgoSetting, type RoundSizes } from '@hccl/settings';
import { badArgument, ignore, show } from '@hccl/base';
import { serversOf } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import { asModules, isTiered, levelsIn, type Problem } from '@hccl/schedule';
import { callNameOf } from '../call-costs.js';
import { hcclCallOf, type DataKind, type LibraryChoice } from './call.js';
import { choiceOn910a, choiceOnA2 } from './hccl-a2.js';
import { choiceOnA3 } from './hccl-a3.js';
import { ncclStandIn } from './nccl.js';

const HCCL_RULES = { a2: choiceOnA2, a3: choiceOnA3, '910a': choiceOn910a };

/** Undefined where the library has no such call. `asked` is an algorithm that its variable names for between servers. */
export function libraryChoice(
  problem: Problem,
  data: DataKind,
  network: Network,
  { bufferBytes, roundBytes }: RoundSizes,
  asked?: string,
): LibraryChoice | undefined {
  const { library = 'a2' } = network.fabric;
  if (library === 'nccl') return ncclStandIn(problem, network, roundBytes, asked);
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

export const algoVariableOf = ({ fabric }: Network): 'HCCL_ALGO' | 'NCCL_ALGO' =>
  fabric.library === 'nccl' ? 'NCCL_ALGO' : 'HCCL_ALGO';

export interface AlgoLine {
  /** What the library then runs. */
  algorithm: string;
  /** A value of its variable, for one operator. */
  line: string;
}

/** What the library's variable can select for a call. Empty where the library would ignore it. */
export function algoLines(problem: Problem, data: DataKind, network: Network, sizes: RoundSizes): AlgoLine[] {
  const operator = callNameOf(problem.collective);
  const heeds = libraryChoice(problem, data, network, sizes)?.heeds ?? [];
  return heeds.map((name) => ({
    algorithm: libraryChoice(problem, data, network, sizes, name)!.algorithm,
    line:
      algoVariableOf(network) === 'NCCL_ALGO'
        ? `${operator}:${name}`
        : `${operator}=level0:NA;level1:${HCCL_NAMES[name]}`,
  }));
}

/** Gives, for an operator, the algorithm between servers that a value of the library's variable asks for. */
export function readAlgoLine(line: string, network: Network): (operator: string) => string | undefined {
  if (algoVariableOf(network) === 'HCCL_ALGO') {
    const { levels } = parseAlgoSetting(line, ignore);
    return (operator) => (levels[operator] ?? levels['*'])?.[1];
  }
  const [, name] = /^allreduce:(ring|tree)$/.exec(line.toLowerCase()) ?? [];
  if (!name) throw badArgument(`NCCL_ALGO is ${show(line)}, but only allreduce:ring and allreduce:tree are modelled`);
  return () => name;
}

/** Our name for what the library runs under a value of its variable. Undefined where it would ignore that. */
export function choiceUnder(
  line: string,
  problem: Problem,
  data: DataKind,
  network: Network,
  sizes: RoundSizes,
): string | undefined {
  const asked = readAlgoLine(line, network)(callNameOf(problem.collective));
  const isHeeded = asked !== undefined && libraryChoice(problem, data, network, sizes)?.heeds?.includes(asked);
  return isHeeded ? libraryChoice(problem, data, network, sizes, asked)!.algorithm : undefined;
}
