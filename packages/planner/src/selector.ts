import { messageOf, remember } from '@hccl/base';
import { type AlgoSetting, type Levels, podsOf, serversOf, type Topology } from '@hccl/cluster';
import type { Fabric } from '@hccl/fabric';
import {
  type Algorithm,
  type Catalog,
  type Collective,
  isTiered,
  meanCount,
  offers,
  patternOf,
  type Problem,
  prove,
  roundCount,
  traitsOf,
  widthOf,
} from '@hccl/schedule';
import { type Estimate, estimateRound, sampleRanks } from './estimate.js';
import { simulateOneServer, simulateRound } from './simulator.js';
import { bytesOf } from './sizes.js';

export interface Candidate extends Pick<Estimate, 'ms' | 'likelyMs' | 'work'> {
  algorithm: Algorithm;
}

/** Tasks that one choice may simulate, which keeps it well under a second. */
const SIMULATION_BUDGET = 80_000;
const MOST_SIMULATED_RANKS = 40;
/** Estimates are poorest once chunks overlap, so from this size on, part of the budget goes to unlikely candidates. */
const OVERLAP_BYTES = 256 * 1024;
const FEW_CANDIDATES = 16;
const INSIDES_TRIED = 4;
const SIZES_PER_DOUBLING = 4;
/** Below this many bytes in a block, latency decides alone. Unpaced, frames do, and data this small is never split. */
const LEAST_BYTES = { paced: 256, unpaced: 128 };

const isFreeOf = (plugins: readonly string[], { name }: Algorithm): boolean =>
  !name.split('+').some((level) => plugins.includes(level));

/** Chooses algorithms for one communicator. The choice depends on nothing that could differ between its ranks. */
export class Selector {
  private readonly choices = new Map<string, Algorithm>();
  private readonly warned = new Set<string>();
  private readonly servers: number[][];
  private readonly hasPods: boolean;

  constructor(
    private readonly catalog: Catalog,
    private readonly topology: Topology,
    private readonly fabric: Fabric,
    private readonly roundBytes: number,
    private readonly setting: AlgoSetting = { levels: {} },
    private readonly warn: (message: string) => void = () => {},
  ) {
    this.servers = serversOf(topology);
    this.hasPods = podsOf(topology).length > 1;
  }

  /** Whether HCCL_ALGO has no say in a collective here. */
  isAutomatic(collective: Collective): boolean {
    return !this.named(collective) && this.allowedBy(this.levelsFor(collective), collective).length === 0;
  }

  /** The algorithm for a call that names none: HCCL_ALGO's if it fits, and else the automatic one. */
  byDefault(problem: Problem, flawed: readonly string[] = []): Algorithm {
    const named = this.named(problem.collective);
    if (named && isFreeOf(flawed, named)) return named;
    return this.choose(problem, flawed, this.levelsFor(problem.collective));
  }

  /** `flawed` names plug-ins to pass over. */
  choose(problem: Problem, flawed: readonly string[] = [], levels: Levels = []): Algorithm {
    const typical = this.typical(problem);
    const { collective, counts, elementBytes, root } = typical;
    return remember(this.choices, `${collective} ${counts} ${elementBytes} ${root} ${levels} ${flawed}`, 4096, () => {
      const allowed = this.allowedBy(levels, collective).filter((each) => isFreeOf(flawed, each));
      if (allowed.length === 1) return allowed[0];
      const preferred = this.distinct(typical, allowed);
      return this.fastest(typical, preferred.length > 0 ? preferred : this.candidates(typical, flawed));
    });
  }

  /** Gives what `use` makes of the algorithm that `pick` gives. If that throws for a plug-in, it picks again without. */
  pickSound<T extends object>(pick: (flawed: readonly string[]) => Algorithm, use: (algorithm: Algorithm) => T): T {
    for (const flawed: string[] = []; ;) {
      const algorithm = pick(flawed);
      const result = this.unlessFlawed(algorithm, () => use(algorithm));
      if (result) return result;
      flawed.push(...this.catalog.pluginsIn(algorithm.name));
    }
  }

  /** Undefined, with a warning, if `use` throws for a plug-in. */
  unlessFlawed<T>(algorithm: Algorithm, use: () => T): T | undefined {
    try {
      return use();
    } catch (error) {
      const plugins = this.catalog.pluginsIn(algorithm.name).join(' and ');
      if (plugins === '') throw error;
      if (!this.warned.has(plugins))
        this.warn(`the plug-in ${plugins} is passed over wherever it is flawed: ${messageOf(error)}`);
      this.warned.add(plugins);
      return undefined;
    }
  }

  /** The distinct bare algorithms that fit and the promising compositions, by estimate. */
  candidates(problem: Problem, flawed: readonly string[] = []): Candidate[] {
    const names = this.catalog.bare.map(({ name }) => name).filter((name) => !flawed.includes(name));
    const bare = this.fitting(names, problem.collective);
    if (!this.fabric.paced || this.servers.length === 1) return this.distinct(problem, bare);
    const flat = this.catalog.flatNames.filter((name) => !flawed.includes(name));
    const compose = (prefixes: string[]): Algorithm[] =>
      this.fitting(
        prefixes.flatMap((prefix) => flat.map((name) => `${prefix}+${name}`)),
        problem.collective,
      );
    // Every pair would be dozens and every triple hundreds, so only the best insides are tried with every outside.
    const insides = this.distinct(
      problem,
      this.fitting(
        flat.map((name) => `${name}+mesh`),
        problem.collective,
      ),
    );
    const best = insides.slice(0, INSIDES_TRIED).map(({ algorithm }) => algorithm.name.split('+')[0]);
    const pairs = compose(flat.filter((name) => best.includes(name)));
    const triples = this.hasPods ? compose(flat.map((name) => `${best[0]}+${name}`)) : [];
    return this.distinct(problem, [...bare, ...pairs, ...triples]);
  }

  /** A problem of about the same size, so that nearby sizes share one choice. */
  typical(problem: Problem): Problem {
    const { collective, elementBytes } = problem;
    const count = Math.min(
      meanCount(problem),
      roundCount(collective, this.topology.length, elementBytes, this.roundBytes),
    );
    const width = widthOf(collective, this.topology.length);
    const least = LEAST_BYTES[this.fabric.paced ? 'paced' : 'unpaced'];
    const octaves =
      Math.round(Math.log2(Math.max(count * elementBytes, least) * width) * SIZES_PER_DOUBLING) / SIZES_PER_DOUBLING;
    const { servers, fabric } = this;
    const symmetric = fabric.overrides.length === 0 && servers.every((ranks) => ranks.length === servers[0].length);
    // The root's place in its server still decides which hops of a flat algorithm cross servers.
    const place = symmetric
      ? servers[0][servers.find((ranks) => ranks.includes(problem.root))!.indexOf(problem.root)]
      : problem.root;
    const root = !traitsOf(collective).rooted || !fabric.paced || (symmetric && servers.length === 1) ? 0 : place;
    return {
      ...problem,
      collective: patternOf(collective),
      counts: Math.floor(2 ** octaves / width / 4),
      elementBytes: 4,
      root,
    };
  }

  /** As `unlessFlawed`. What a flawed schedule throws in the simulator says little, so its proof gives the reason. */
  private tryOn<T>(problem: Problem, algorithm: Algorithm, use: () => T): T | undefined {
    return this.unlessFlawed(algorithm, () => {
      try {
        return use();
      } catch (error) {
        prove(algorithm, problem);
        throw error;
      }
    });
  }

  private named(collective: Collective): Algorithm | undefined {
    const named = this.catalog.namedBy(this.setting);
    return named && this.fitting([named.name], collective)[0];
  }

  private levelsFor(collective: Collective): Levels {
    const { levels } = this.setting;
    return levels[collective.toLowerCase()] ?? levels[patternOf(collective).toLowerCase()] ?? levels['*'] ?? [];
  }

  /** What HCCL_ALGO's levels leave open; nothing if they say nothing about this cluster or do not fit the call. */
  private allowedBy([inner, outer, top]: Levels, collective: Collective): Algorithm[] {
    if (this.servers.length === 1) return inner ? this.fitting([inner], collective) : [];
    const pods = this.hasPods ? top : undefined;
    if (!inner && !outer && !pods) return [];
    const whole = [outer, pods].find((name) => name && isTiered(name));
    if (whole) return this.fitting([whole], collective);
    if (outer === 'pairwise' && !inner) return this.fitting([outer], collective);
    const options = (name: string | undefined): readonly string[] => (name ? [name] : this.catalog.flatNames);
    const levels = [options(inner), options(outer), ...(this.hasPods ? [options(pods)] : [])];
    return this.fitting(
      levels.reduce((prefixes, names) => prefixes.flatMap((prefix) => names.map((name) => `${prefix}+${name}`))),
      collective,
    );
  }

  private fitting(names: readonly string[], collective: Collective): Algorithm[] {
    const composable = names.filter((name) => !name.includes('+') || !name.split('+').some(isTiered));
    return composable
      .map((name) => this.catalog.get(name))
      .filter((each) => this.unlessFlawed(each, () => offers(each, collective, this.topology)));
  }

  private distinct(problem: Problem, algorithms: Algorithm[]): Candidate[] {
    const sample = sampleRanks(problem, this.fabric);
    const byLikeness = new Map<number, Candidate>();
    for (const algorithm of algorithms) {
      const estimate = this.tryOn(problem, algorithm, () => estimateRound(algorithm, problem, this.fabric, sample));
      if (!estimate) continue;
      const { likeness, ms, likelyMs, work } = estimate;
      if (!byLikeness.has(likeness)) byLikeness.set(likeness, { algorithm, ms, likelyMs, work });
    }
    return [...byLikeness.values()].sort((a, b) => Math.fround(a.ms) - Math.fround(b.ms));
  }

  /** Estimates are hopeful, so the leaders are simulated until none that is left could win, or the budget is spent. */
  private fastest(problem: Problem, candidates: Candidate[]): Algorithm {
    let best = { algorithm: candidates[0].algorithm, ms: Infinity };
    if (!this.fabric.paced) return best.algorithm;
    const whole = this.topology.length <= MOST_SIMULATED_RANKS;
    const overlaps = whole && bytesOf(problem) >= OVERLAP_BYTES;
    const reserve = candidates.length > FEW_CANDIDATES ? 0.75 * SIMULATION_BUDGET : 0;
    let budget = SIMULATION_BUDGET;
    for (const { algorithm, ms: hope, likelyMs, work: size } of candidates) {
      if (budget <= 0 || hope > best.ms * (overlaps && budget > reserve ? 2.5 : 1.05)) break;
      const simulate = whole
        ? simulateRound
        : size / this.servers.length <= SIMULATION_BUDGET
          ? simulateOneServer
          : undefined;
      const { ms, work } = this.tryOn(problem, algorithm, () => simulate?.(algorithm, problem, this.fabric)) ?? {
        ms: likelyMs,
        work: size / this.servers.length,
      };
      budget -= work;
      if (ms < best.ms * 0.999) best = { algorithm, ms };
    }
    return best.algorithm;
  }
}
