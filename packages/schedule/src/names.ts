// The names of hierarchical algorithms: levels joined by `+`, innermost first, and perhaps one variant after `@`.
import { badArgument, getOrInsert, show } from '@hccl/base';
import { spans, type Tier, type Topology } from '@hccl/cluster';
import type { Algorithm } from './algorithm.js';
import { PATTERNS } from './collectives.js';
import { compose } from './hierarchy.js';
import type { Team } from './team.js';

/** An A2 server of 16 devices is two modules of this many, which HCCL treats as two servers. */
const MODULE_SIZE = 8;
const MAX_LEVELS = 4;
const VARIANTS = ['lanes', 'modules'];

const servers = (): Tier => 'server';
const leaves = (): Tier => 'leaf';
const pods = (): Tier => 'pod';
const podsOrLeaves = (seats: Topology): Tier => (spans(seats, 'pod') ? 'pod' : 'leaf');

/** By the number of levels, what each but the last runs inside. */
const TIERS = [[], [], [servers], [servers, podsOrLeaves], [servers, leaves, pods]];

export const levelsIn = (name: string): string[] => name.split('@')[0].split('+');

/** The same seats, with each module as a server. */
export function asModules(topology: Topology): Topology {
  const numbers = new Map<string, number>();
  return topology.map((seat) => {
    const module = `${seat.server} ${Math.floor(seat.device / MODULE_SIZE)}`;
    return { ...seat, server: getOrInsert(numbers, module, () => numbers.size) };
  });
}

function overModules(algorithm: Algorithm): Algorithm {
  const methods = PATTERNS.filter((pattern) => algorithm[pattern]).map((pattern) => {
    const write = algorithm[pattern] as (team: Team, ...rest: unknown[]) => void;
    return [pattern, (team: Team, ...rest: unknown[]) => write(team.reseated(asModules), ...rest)];
  });
  const fits = (size: number, seats: Topology): boolean => algorithm.fits?.(size, asModules(seats)) ?? true;
  return { ...Object.fromEntries(methods), name: algorithm.name, fits };
}

/** Builds the algorithm that a name stands for. `levelOf` finds each of its words. */
export function algorithmNamed(name: string, levelOf: (word: string, isAlone: boolean) => Algorithm): Algorithm {
  const words = levelsIn(name);
  const variants = name.split('@').slice(1);
  if (words.length > MAX_LEVELS) throw badArgument(`the algorithm ${show(name)} has more than ${MAX_LEVELS} levels`);
  if (variants.length > 1 || variants.some((variant) => !VARIANTS.includes(variant)))
    throw badArgument(`the algorithm ${show(name)} may end in @lanes or @modules, and in nothing else`);
  const levels = words.map((word) => levelOf(word, words.length === 1));
  const tiers = TIERS[words.length];
  const composed = levels.reduceRight((outer, inner, i) => compose(inner, outer, tiers[i], variants[0] === 'lanes'));
  if (variants.length === 0) return composed;
  return { ...(variants[0] === 'modules' ? overModules(composed) : composed), name };
}
