// `auto`: picks an algorithm for each call. Every rank picks for itself, and all must pick the same. So the choice
// depends only on the call's signature and on what `init` compares, and never on a clock or on the machine.
import type { AlgoSetting, Levels, RoundSizes } from '@hccl/settings';
import { ignore, KIB, memoize } from '@hccl/base';
import { serversOf, type Topology } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import {
  type Algorithm,
  type Catalog,
  type Choice,
  type Collective,
  elementsPerRound,
  isChoice,
  levelsIn,
  meanCount,
  patternOf,
  type Problem,
  roundCountOf,
  traitsOf,
  widthOf,
} from '@hccl/schedule';
import { simulateWithin } from './affordable.js';
import { costsOfCall } from './call-costs.js';
import { Candidates, type Candidate } from './candidates.js';
import { Estimate } from './estimate.js';
import { simulateRound, type Simulation } from './simulator.js';
import { bytesOf } from './sizes.js';
import { FP32_SUM, type DataKind } from './vendors/call.js';
import { libraryChoice } from './vendors/library.js';

/** Tasks that one choice may simulate, which keeps it well under a second. */
const SIMULATION_BUDGET = 80_000;
const MAX_SIMULATED_RANKS = 40;
/** What one candidate may take of that on more ranks, and what it counts for if it can only be estimated. */
const LARGE_CLUSTER_BUDGET = 16_000;
const ESTIMATE_WORK = 3000;
/** A candidate is not simulated if even its hopeful estimate is this many times the best time so far. */
const PRUNE_MARGIN = 1.05;
/** Estimates are poorest once chunks overlap, so from `OVERLAP_BYTES` on, unlikely candidates are simulated too. */
const EXPLORE_MARGIN = 2.5;
const OVERLAP_BYTES = 256 * KIB;
/** With more candidates than this, exploring may use only `EXPLORE_SHARE` of the budget. */
const FEW_CANDIDATES = 16;
const EXPLORE_SHARE = 0.25;
/** A later candidate wins only if its time is below this share of the best, so that rounding never decides. */
const WINNING_SHARE = 0.999;
const SIZES_PER_DOUBLING = 4;
/** Below this many bytes in a block, latency decides alone. Unpaced, frames do, and data this small is never split. */
const MIN_BLOCK_BYTES = { paced: 256, unpaced: 128 };
const TYPICAL_ELEMENT_BYTES = 4;
const REMEMBERED_CHOICES = 4096;

const isFreeOf = (plugins: readonly string[], { name }: Algorithm): boolean =>
  !levelsIn(name).some((level) => plugins.includes(level));

/** Chooses algorithms for one communicator. */
export class Selector {
  readonly candidates: Candidates;
  private readonly choices = new Map<string, Algorithm>();
  private readonly lastRanking = new Map<string, Candidate[]>();
  private readonly servers: number[][];
  private readonly isUniform: boolean;

  constructor(
    private readonly catalog: Catalog,
    private readonly topology: Topology,
    private readonly network: Network,
    private readonly sizes: RoundSizes,
    private readonly setting: AlgoSetting = { levels: {} },
    warn: (message: string) => void = ignore,
  ) {
    this.candidates = new Candidates(catalog, topology, warn);
    this.servers = serversOf(topology);
    this.isUniform = network.isUniformOn(topology) && !network.hasSharedLinksOn(topology);
  }

  /** Whether HCCL_ALGO has no say in a collective here. */
  isAutomatic(collective: Collective): boolean {
    if (this.setting.name === 'library' || this.named(collective)) return false;
    return this.candidates.allowedBy(this.levelsFor(collective), collective).length === 0;
  }

  /** With no `choice`, it is HCCL_ALGO's algorithm if that fits, and else the automatic one. */
  resolve(choice: Choice | undefined, problem: Problem, data: DataKind, flawed: readonly string[] = []): Algorithm {
    const narrowed = this.narrow(choice, problem, data, flawed);
    return Array.isArray(narrowed) ? this.choose(problem, flawed, narrowed) : narrowed;
  }

  /** `flawed` names plug-ins to pass over. */
  choose(problem: Problem, flawed: readonly string[] = [], levels: Levels = []): Algorithm {
    const { candidates } = this;
    const typical = this.typical(problem);
    const network = this.networkFor(problem);
    const passedOver = this.passedOver(problem, flawed);
    return memoize(this.choices, this.keyOfChoice(problem, levels, flawed), REMEMBERED_CHOICES, () => {
      const allowed = candidates.allowedBy(levels, typical.collective).filter((each) => isFreeOf(passedOver, each));
      if (allowed.length === 1) return allowed[0];
      const preferred = candidates.ranked(typical, network, allowed);
      return this.fastest(typical, network, preferred.length > 0 ? preferred : this.promising(problem, flawed));
    });
  }

  /** Gives what `use` makes of the algorithm that `pick` gives. If that throws for a plug-in, it picks again without. */
  pickSound<T extends object>(pick: (flawed: readonly string[]) => Algorithm, use: (algorithm: Algorithm) => T): T {
    const flawed: string[] = [];
    for (;;) {
      const algorithm = pick(flawed);
      const result = this.candidates.unlessFlawed(algorithm, () => use(algorithm));
      if (result) return result;
      flawed.push(...this.catalog.pluginsIn(algorithm.name));
    }
  }

  /** All that `choose` would weigh, best first by estimate. */
  promising(problem: Problem, flawed: readonly string[] = []): Candidate[] {
    const passedOver = this.passedOver(problem, flawed);
    const rank = (): Candidate[] =>
      this.candidates.promising(this.typical(problem), this.networkFor(problem), this.extrasFor(problem), passedOver);
    // `plan` asks again for those that a choice has just weighed.
    return memoize(this.lastRanking, `${this.keyOf(problem)} ${passedOver}`, 1, rank);
  }

  /** It goes by the call's own size, since a plug-in's range may end among sizes that would share a choice. */
  private passedOver(problem: Problem, flawed: readonly string[]): string[] {
    return [...flawed, ...this.catalog.pluginsUnsuitedTo(bytesOf(problem))];
  }

  /** The algorithm, if rules settle it, and else the levels within which to search. Without the vendor's rule, `library` is `auto`. */
  private narrow(
    choice: Choice | undefined,
    problem: Problem,
    data: DataKind,
    flawed: readonly string[],
  ): Algorithm | Levels {
    const name = choice ?? this.setting.name;
    if (isChoice(name)) {
      const theirs = name === 'library' ? libraryChoice(problem, data, this.network, this.sizes) : undefined;
      return theirs ? this.catalog.get(theirs.algorithm) : [];
    }
    const named = this.named(problem.collective);
    return named && isFreeOf(flawed, named) ? named : this.levelsFor(problem.collective);
  }

  private keyOfChoice(problem: Problem, levels: Levels, flawed: readonly string[]): string {
    return `${this.keyOf(problem)} ${levels} ${this.passedOver(problem, flawed)}`;
  }

  /** Equal for calls that share a choice. */
  private keyOf(problem: Problem): string {
    const { collective, counts, root } = this.typical(problem);
    return `${collective} ${counts} ${root} ${this.networkFor(problem).key} ${this.extrasFor(problem)}`;
  }

  /** A fabric that names its library may have that library's choice, which is not always among the usual candidates. */
  private extrasFor(problem: Problem): string[] {
    const theirs = this.network.fabric.library && libraryChoice(problem, FP32_SUM, this.network, this.sizes);
    return theirs ? [theirs.algorithm] : [];
  }

  /** The costs of the call's mean round, to the nearest power of two. */
  private networkFor(problem: Problem): Network {
    const { collective, counts, elementBytes } = problem;
    const costs = costsOfCall(this.network, problem, this.sizes);
    const rounds = roundCountOf(
      counts,
      elementsPerRound(collective, this.topology.length, elementBytes, this.sizes.roundBytes),
    );
    return costs.network.withStartup(2 ** Math.round(Math.log2(costs.startsIn(rounds) / rounds)));
  }

  /** One round of about the same size, so that nearby sizes share one choice. */
  private typical(problem: Problem): Problem {
    const { collective, elementBytes } = problem;
    const size = this.topology.length;
    const count = Math.min(meanCount(problem), elementsPerRound(collective, size, elementBytes, this.sizes.roundBytes));
    const blockBytes = Math.max(count * elementBytes, MIN_BLOCK_BYTES[this.network.paced ? 'paced' : 'unpaced']);
    const blocks = widthOf(collective, size);
    const doublings = Math.round(Math.log2(blockBytes * blocks) * SIZES_PER_DOUBLING) / SIZES_PER_DOUBLING;
    return {
      ...problem,
      collective: patternOf(collective),
      counts: Math.floor(2 ** doublings / blocks / TYPICAL_ELEMENT_BYTES),
      elementBytes: TYPICAL_ELEMENT_BYTES,
      root: this.typicalRoot(problem),
    };
  }

  private typicalRoot({ collective, root }: Problem): number {
    const { servers } = this;
    if (!traitsOf(collective).rooted || !this.network.paced) return 0;
    if (!this.isUniform) return root;
    if (servers.length === 1) return 0;
    // Any server will do, but the root's position in it decides which hops of a flat algorithm cross servers.
    const position = servers.find((ranks) => ranks.includes(root))!.indexOf(root);
    return servers[0][position];
  }

  private named(collective: Collective): Algorithm | undefined {
    const named = this.catalog.namedBy(this.setting);
    return named && this.candidates.fitting([named.name], collective)[0];
  }

  private levelsFor(collective: Collective): Levels {
    const { levels } = this.setting;
    return levels[collective.toLowerCase()] ?? levels[patternOf(collective).toLowerCase()] ?? levels['*'] ?? [];
  }

  /** Estimates are hopeful, so the leaders are simulated until none that is left could win, or the budget is spent. */
  private fastest(problem: Problem, network: Network, candidates: Candidate[]): Algorithm {
    let best = candidates[0].algorithm;
    if (!this.network.paced) return best;
    const chunksOverlap = this.topology.length <= MAX_SIMULATED_RANKS && bytesOf(problem) >= OVERLAP_BYTES;
    const exploreBudget = SIMULATION_BUDGET * (candidates.length > FEW_CANDIDATES ? EXPLORE_SHARE : 1);
    let bestMs = Infinity;
    let spent = 0;
    for (const candidate of candidates) {
      const canExplore = chunksOverlap && spent < exploreBudget;
      if (spent >= SIMULATION_BUDGET) break;
      if (candidate.hopefulMs > bestMs * (canExplore ? EXPLORE_MARGIN : PRUNE_MARGIN)) break;
      const { ms, work } = this.assess(problem, network, candidate);
      spent += work;
      if (ms < bestMs * WINNING_SHARE) [best, bestMs] = [candidate.algorithm, ms];
    }
    return best;
  }

  /** Simulates as much of the cluster as is affordable. If none is, the estimate stands. */
  private assess(problem: Problem, network: Network, { algorithm, likelyMs }: Candidate): Simulation {
    const simulation = this.candidates.tryOn(problem, algorithm, () => {
      if (this.topology.length <= MAX_SIMULATED_RANKS) return simulateRound(algorithm, problem, network);
      return simulateWithin(LARGE_CLUSTER_BUDGET, new Estimate(algorithm, problem, network));
    });
    return simulation ?? { ms: likelyMs, work: ESTIMATE_WORK };
  }
}
