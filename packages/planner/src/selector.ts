// `auto`: picks an algorithm for each call. Every rank picks for itself, and all must pick the same. So the choice
// depends only on the call's signature and on what `init` compares, and never on a clock or on the machine.
import { fingerprint, ignore, memoize } from '@hccl/base';
import type { Network } from '@hccl/fabric';
import {
  type Algorithm,
  type Choice,
  type Collective,
  elementsPerRound,
  isChoice,
  levelsIn,
  longestCount,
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
import { CONTENDER_RATIO, inOrderOfTime, type Shortlist, shortlistOf } from './shortlist.js';
import { bytesOf, leastBytesOf, problemOfBytes } from './sizes.js';
import { type DataKind, FP32_SUM } from './vendors/call.js';
import { libraryChoice } from './vendors/library.js';

/** Which are predicted closely. The shortlist is for equal blocks, and so says less of unequal ones. */
const FINALISTS = { even: { most: 4, ratio: CONTENDER_RATIO }, uneven: { most: 10, ratio: CONTENDER_RATIO ** 3 } };
/**
 * Calls share a shortlist if their sizes are within a fifth, and a choice if they are within a twentieth. The size of a V
 * form wanders from call to call, so those share a choice as they do a shortlist.
 */
const SIZES_PER_DOUBLING = { shortlist: 4, choice: 16 };
/** Smaller blocks share the choice for this size. Unpaced, data this small is never split, and frames decide alone. */
const MIN_BLOCK_BYTES = { paced: 16, unpaced: 128 };
/**
 * A V form's largest block over its mean. Up to the first, its blocks count as equal, and up to the second as those that
 * `plan` gives a V form. Beyond that, it is chosen for its own counts.
 */
const SKEW = { mostEven: 1.1, mostShared: 2.5 };
const TYPICAL_ELEMENT_BYTES = 4;
const REMEMBERED_CHOICES = 4096;

const isFreeOf = (plugins: readonly string[], { name }: Algorithm): boolean =>
  !levelsIn(name).some((level) => plugins.includes(level));

/** A choice that has yet to be made, and the means to take it from a rank that has made it. */
export interface OpenSearch {
  learn(name: string): void;
}

/** Chooses algorithms for one communicator. */
export class Selector {
  readonly candidates: Candidates;
  private readonly choices = new Map<string, Algorithm>();
  private readonly shortlists = new Map<string, Shortlist>();
  /** A rank asks whether a search is open, and then resolves the same problem. */
  private last: { problem: Problem; key: string } | undefined;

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

  /** With no `choice`, it is HCCL_ALGO's algorithm if that fits, and else the automatic one. It passes over `flawed` plug-ins. */
  resolve(choice: Choice | undefined, call: DividedCall, data: DataKind, flawed: readonly string[] = []): Algorithm {
    const levels = this.narrow(choice, call.problem, data, flawed);
    if (!Array.isArray(levels)) return levels;
    const key = this.keyOfChoice(call, flawed, levels);
    return memoize(this.choices, key, REMEMBERED_CHOICES, () => this.rank(call, flawed, levels)[0]);
  }

  openSearch(choice: Choice | undefined, call: DividedCall, data: DataKind): OpenSearch | undefined {
    const levels = this.narrow(choice, call.problem, data, []);
    const key = Array.isArray(levels) && this.keyOfChoice(call, [], levels);
    if (!key || this.choices.has(key)) return undefined;
    return { learn: (name) => memoize(this.choices, key, REMEMBERED_CHOICES, () => this.cluster.catalog.get(name)) };
  }

  /** All that `auto` weighs within HCCL_ALGO's `levels`, best first. */
  rank(call: DividedCall, flawed: readonly string[] = [], levels: Levels = []): Algorithm[] {
    const { candidates, cluster } = this;
    const typical = this.typicalCall(call);
    const { ranking, ratios } = this.shortlist(typical, this.extrasFor(call), this.passedOver(call, flawed), levels);
    const { most, ratio } = FINALISTS[typeof typical.problem.counts === 'number' ? 'even' : 'uneven'];
    const finalists = Math.min(most, ratios.filter((each) => each <= ratio).length);
    if (finalists <= 1) return ranking;
    const timeOf = (algorithm: Algorithm): number | undefined =>
      candidates.tryOn(
        typical.problem,
        algorithm,
        () => cluster.predictor.predict({ ...typical, algorithm }).predictedUs,
      );
    return [...inOrderOfTime(ranking.slice(0, finalists), timeOf), ...ranking.slice(finalists)];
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

  /** The algorithm, if rules settle it, and else the levels within which to search. Without the vendor's rule, `library` is `auto`. */
  private narrow(
    choice: Choice | undefined,
    problem: Problem,
    data: DataKind,
    flawed: readonly string[],
  ): Algorithm | Levels {
    const { catalog, network, sizes } = this.cluster;
    const name = choice ?? this.setting.name;
    const theirs = name === 'library' && libraryChoice(problem, data, network, sizes);
    if (isChoice(name)) return theirs ? catalog.get(theirs.algorithm) : [];
    const named = this.named(problem.collective);
    return named && isFreeOf(flawed, named) ? named : this.levelsFor(problem.collective);
  }

  private keyOfChoice(call: DividedCall, flawed: readonly string[], levels: Levels): string {
    if (this.last?.problem !== call.problem) {
      const { collective, counts, elementBytes, root } = this.typicalCall(call).problem;
      const sizes = typeof counts === 'number' ? counts : fingerprint(counts);
      const key = `${collective} ${sizes} ${elementBytes} ${root} ${this.extrasFor(call)} ${this.passedOver(call, [])}`;
      this.last = { problem: call.problem, key };
    }
    return `${this.last.key} ${call.costs.key} ${flawed} ${levels}`;
  }

  private shortlist(call: DividedCall, extras: string[], passedOver: string[], levels: Levels): Shortlist {
    const { candidates } = this;
    const { problem, perRound } = call;
    const even = { ...problem, collective: patternOf(problem.collective) };
    const round = this.typical(even, Math.min(meanCount(problem), perRound), SIZES_PER_DOUBLING.shortlist);
    const network = networkOfMeanRound(call);
    const key = [round.collective, round.counts, round.root, network.key, extras, passedOver, levels].join(' ');
    return memoize(this.shortlists, key, REMEMBERED_CHOICES, () => {
      const allowed = candidates.allowedBy(levels, round.collective).filter((each) => isFreeOf(passedOver, each));
      if (allowed.length === 1) return { ranking: allowed, ratios: [] };
      const preferred = candidates.ranked(round, network, allowed);
      const rounds = preferred.length > 0 ? preferred : candidates.promising(round, network, extras, passedOver);
      return shortlistOf(rounds, network, candidates);
    });
  }

  /** The call that stands for all that share a choice. V forms, whose counts may differ each time, go by their mean. */
  private typicalCall(call: DividedCall): DividedCall {
    const { problem, costs } = call;
    const mean = meanCount(problem);
    const skew = costs.network.paced && problem.collective !== 'allToAllV' ? longestCount(problem.counts) / mean : 1;
    if (skew > SKEW.mostShared) return call;
    const stand = skew > SKEW.mostEven ? problem.collective : patternOf(problem.collective);
    const typical = this.typical(
      { ...problem, collective: stand },
      mean,
      SIZES_PER_DOUBLING[typeof problem.counts === 'number' ? 'choice' : 'shortlist'],
    );
    const { collective, topology, elementBytes } = typical;
    const perRound = elementsPerRound(collective, topology.length, elementBytes, this.cluster.sizes.roundBytes);
    return { problem: typical, perRound, costs };
  }

  /** With blocks of about `count` elements, on average. */
  private typical(
    { collective, elementBytes, topology, root }: Problem,
    count: number,
    sizesPerDoubling: number,
  ): Problem {
    const { network } = this.cluster;
    const blockBytes = Math.max(count * elementBytes, MIN_BLOCK_BYTES[network.paced ? 'paced' : 'unpaced']);
    const doublings = Math.log2(blockBytes * widthOf(collective, topology.length));
    const rounded = 2 ** (Math.round(doublings * sizesPerDoubling) / sizesPerDoubling);
    const bytes = Math.max(rounded, leastBytesOf(collective, topology.length, TYPICAL_ELEMENT_BYTES));
    const typicalRoot = traitsOf(collective).rooted && network.paced ? root : 0;
    return problemOfBytes(collective, topology, bytes, TYPICAL_ELEMENT_BYTES, typicalRoot);
  }

  /** The vendor's choice is not always among the usual candidates. */
  private extrasFor({ problem }: DividedCall): string[] {
    const { network, sizes } = this.cluster;
    const theirs = network.fabric.library && libraryChoice(problem, FP32_SUM, network, sizes);
    return theirs ? [theirs.algorithm] : [];
  }

  /** By the call's own size, since a plug-in's range may end among sizes that would share a choice. */
  private passedOver({ problem }: DividedCall, flawed: readonly string[]): string[] {
    return [...flawed, ...this.cluster.catalog.pluginsUnsuitedTo(bytesOf(problem))];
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
