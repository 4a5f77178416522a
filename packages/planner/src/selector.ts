// `auto`: picks an algorithm for each call. Every rank picks for itself, and all must pick the same. So the choice
// depends only on the call's signature and on what `init` compares, and never on a clock or on the machine.
import { ignore, memoize } from '@hccl/base';
import { spans } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import {
  type Algorithm,
  type Choice,
  type Collective,
  isChoice,
  levelsIn,
  meanCount,
  patternOf,
  type Problem,
  roundCountOf,
  traitsOf,
  widthOf,
} from '@hccl/schedule';
import type { AlgoSetting, Levels, RoundSizes } from '@hccl/settings';
import type { DividedCall } from './call-costs.js';
import { Candidates, type Cluster } from './candidates.js';
import { inOrderOfTime, type Shortlist, shortlistOf } from './shortlist.js';
import { bytesOf } from './sizes.js';
import { type DataKind, FP32_SUM } from './vendors/call.js';
import { libraryChoice } from './vendors/library.js';

/** So many are predicted for the call itself. The shortlist is for equal blocks, and so says less of unequal ones. */
const MAX_FINALISTS = { even: 4, uneven: 10 };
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
  private readonly shortlists = new Map<string, Shortlist>();

  constructor(
    private readonly cluster: Cluster & { readonly sizes: RoundSizes },
    private readonly setting: AlgoSetting = { levels: {} },
    warn: (message: string) => void = ignore,
  ) {
    this.candidates = new Candidates(cluster, warn);
  }

  /** Whether HCCL_ALGO has no say in a collective here. */
  isAutomatic(collective: Collective): boolean {
    if (this.setting.name === 'library' || this.named(collective)) return false;
    return this.candidates.allowedBy(this.levelsFor(collective), collective).length === 0;
  }

  /**
   * With no `choice`, it is HCCL_ALGO's algorithm if that fits, and else the automatic one. Without the vendor's rule,
   * `library` is `auto`. `flawed` names plug-ins to pass over.
   */
  resolve(choice: Choice | undefined, call: DividedCall, data: DataKind, flawed: readonly string[] = []): Algorithm {
    const { catalog, network, sizes } = this.cluster;
    const { problem } = call;
    const name = choice ?? this.setting.name;
    const theirs = name === 'library' && libraryChoice(problem, data, network, sizes);
    if (theirs) return catalog.get(theirs.algorithm);
    if (isChoice(name)) return this.rank(call, flawed)[0];
    const named = this.named(problem.collective);
    return named && isFreeOf(flawed, named) ? named : this.rank(call, flawed, this.levelsFor(problem.collective))[0];
  }

  /** All that `auto` weighs within HCCL_ALGO's `levels`, best first. */
  rank(call: DividedCall, flawed: readonly string[] = [], levels: Levels = []): Algorithm[] {
    const { candidates, cluster } = this;
    const { ranking, contenders } = this.shortlist(call, flawed, levels);
    const finalists = Math.min(contenders, MAX_FINALISTS[typeof call.problem.counts === 'number' ? 'even' : 'uneven']);
    if (finalists <= 1) return ranking;
    const timeOf = (algorithm: Algorithm): number | undefined =>
      candidates.tryOn(call.problem, algorithm, () => cluster.predictor.predict({ ...call, algorithm }).predictedUs);
    return [...inOrderOfTime(ranking.slice(0, finalists), timeOf), ...ranking.slice(finalists)];
  }

  /** Calls of nearly the same size share one. */
  private shortlist(call: DividedCall, flawed: readonly string[], levels: Levels): Shortlist {
    const { candidates, cluster } = this;
    const [typical, network] = [this.typical(call), networkOfMeanRound(call)];
    // A plug-in's range may end among sizes that would share a shortlist.
    const passedOver = [...flawed, ...cluster.catalog.pluginsUnsuitedTo(bytesOf(call.problem))];
    // The vendor's choice is not always among the usual candidates.
    const theirs = network.fabric.library && libraryChoice(call.problem, FP32_SUM, cluster.network, cluster.sizes);
    const extras = theirs ? [theirs.algorithm] : [];
    const key = [typical.collective, typical.counts, typical.root, network.key, extras, levels, passedOver].join(' ');
    return memoize(this.shortlists, key, REMEMBERED_CHOICES, () => {
      const allowed = candidates.allowedBy(levels, typical.collective).filter((each) => isFreeOf(passedOver, each));
      if (allowed.length === 1) return { ranking: allowed, contenders: 1 };
      const preferred = candidates.ranked(typical, network, allowed);
      const rounds = preferred.length > 0 ? preferred : candidates.promising(typical, network, extras, passedOver);
      return shortlistOf(rounds, network, candidates);
    });
  }

  /** Gives what `use` makes of the algorithm that `pick` gives. If that throws for a plug-in, it picks again without. */
  pickSound<T extends object>(pick: (flawed: readonly string[]) => Algorithm, use: (algorithm: Algorithm) => T): T {
    const flawed: string[] = [];
    for (;;) {
      const algorithm = pick(flawed);
      const result = this.candidates.unlessFlawed(algorithm, () => use(algorithm));
      if (result) return result;
      flawed.push(...this.cluster.catalog.pluginsIn(algorithm.name));
    }
  }

  /** One round of about the same size. */
  private typical({ problem, perRound }: DividedCall): Problem {
    const { network } = this.cluster;
    const { collective, elementBytes, topology, root } = problem;
    const areRootsAlike = !spans(topology, 'server') && !network.degradesAnyOf(topology);
    const count = Math.min(meanCount(problem), perRound);
    const blockBytes = Math.max(count * elementBytes, MIN_BLOCK_BYTES[network.paced ? 'paced' : 'unpaced']);
    const blocks = widthOf(collective, topology.length);
    const doublings = Math.round(Math.log2(blockBytes * blocks) * SIZES_PER_DOUBLING) / SIZES_PER_DOUBLING;
    return {
      topology,
      collective: patternOf(collective),
      counts: Math.floor(2 ** doublings / blocks / TYPICAL_ELEMENT_BYTES),
      elementBytes: TYPICAL_ELEMENT_BYTES,
      root: traitsOf(collective).rooted && network.paced && !areRootsAlike ? root : 0,
    };
  }

  private named(collective: Collective): Algorithm | undefined {
    const named = this.cluster.catalog.namedBy(this.setting);
    return named && this.candidates.fitting([named.name], collective)[0];
  }

  private levelsFor(collective: Collective): Levels {
    const { levels } = this.setting;
    return levels[collective.toLowerCase()] ?? levels[patternOf(collective).toLowerCase()] ?? levels['*'] ?? [];
  }
}

/** The costs of a call's mean round, to the nearest power of two. */
function networkOfMeanRound({ problem, perRound, costs }: DividedCall): Network {
  const rounds = roundCountOf(problem.counts, perRound);
  return costs.network.withStartup(2 ** Math.round(Math.log2(costs.startsIn(rounds) / rounds)));
}
