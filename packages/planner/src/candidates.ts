// Which algorithms are worth comparing for a call, and a first ranking of them by estimate.
import type { Levels } from '@hccl/settings';
import { groupBy, messageOf } from '@hccl/base';
import { serversOf, spans, type Topology } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import {
  isTiered,
  levelsIn,
  offers,
  patternOf,
  prove,
  scheduleOf,
  type Algorithm,
  type Catalog,
  type Collective,
  type Problem,
} from '@hccl/schedule';
import type { Predictor } from './predictor.js';
import type { RoundModel } from './round-model.js';

/** One communicator, as far as a choice depends on it. */
export interface Cluster {
  readonly catalog: Catalog;
  readonly topology: Topology;
  readonly network: Network;
  readonly predictor: Predictor;
}

/** Every pair of levels would be dozens, and every triple hundreds. So only this many inner levels go into pairs. */
const INNER_LEVELS_TRIED = 4;
/** The same, for the level inside a leaf. */
const MIDDLE_LEVELS_TRIED = 3;

const composeNames = (inner: readonly string[], outer: readonly string[]): string[] =>
  inner.flatMap((prefix) => outer.map((name) => `${prefix}+${name}`));

/** Lists the candidates on one communicator. A plug-in that throws is passed over, with one warning. */
export class Candidates {
  private readonly isOneServer: boolean;
  private readonly warned = new Set<string>();

  constructor(
    private readonly cluster: Cluster,
    private readonly warn: (message: string) => void,
  ) {
    this.isOneServer = serversOf(cluster.topology).length === 1;
  }

  /** The bare algorithms that fit, the promising compositions and `extras`, best first. `flawed` names plug-ins to leave out. */
  promising(problem: Problem, network: Network, extras: readonly string[], flawed: readonly string[]): RoundModel[] {
    const isSound = (name: string): boolean => !flawed.includes(name);
    const ranked = (names: string[]): RoundModel[] =>
      this.ranked(problem, network, this.fitting(names, problem.collective));
    const bare = this.cluster.catalog.bare.map(({ name }) => name).filter(isSound);
    if (!network.paced || this.isOneServer) return ranked([...bare, ...extras]);
    const flat = this.cluster.catalog.flatNames.filter(isSound);
    const bestInner = ranked(composeNames(flat, ['mesh']))
      .slice(0, INNER_LEVELS_TRIED)
      .map(({ algorithm }) => levelsIn(algorithm.name)[0]);
    const pairs = composeNames(
      flat.filter((name) => bestInner.includes(name)),
      flat,
    );
    return ranked([...bare, ...pairs, ...this.deeper(problem, bestInner[0], flat, ranked), ...extras]);
  }

  /** Compositions with a level between leaves or pods. */
  private deeper(
    { collective }: Problem,
    inner: string,
    flat: string[],
    ranked: (names: string[]) => RoundModel[],
  ): string[] {
    const hasPods = spans(this.cluster.topology, 'pod');
    if (!spans(this.cluster.topology, 'leaf')) return hasPods ? composeNames(composeNames([inner], flat), flat) : [];
    // HCCL's order would send each part over an uplink once for every rank of the leaf.
    const variant = ['allGather', 'reduceScatter'].includes(patternOf(collective)) ? '@lanes' : '';
    let prefixes = [inner];
    for (let levelsLeft = hasPods ? 2 : 1; levelsLeft > 0; levelsLeft--) {
      const rest = '+mesh'.repeat(levelsLeft) + variant;
      const best = ranked(composeNames(prefixes, flat).map((prefix) => prefix + rest)).slice(0, MIDDLE_LEVELS_TRIED);
      prefixes = best.map(({ algorithm }) => algorithm.name.slice(0, -rest.length));
    }
    return composeNames(prefixes, flat).map((name) => name + variant);
  }

  /** What HCCL_ALGO's levels leave open; nothing if they say nothing about this cluster or do not fit the call. */
  allowedBy([inner, outer, top]: Levels, collective: Collective): Algorithm[] {
    if (this.isOneServer) return inner ? this.fitting([inner], collective) : [];
    const hasPods = spans(this.cluster.topology, 'pod');
    const betweenPods = hasPods ? top : undefined;
    if (!inner && !outer && !betweenPods) return [];
    const tiered = [outer, betweenPods].find((name) => name && isTiered(name));
    if (tiered) return this.fitting([tiered], collective);
    if (outer === 'pairwise' && !inner) return this.fitting([outer], collective);
    const optionsFor = (name: string | undefined): readonly string[] =>
      name ? [name] : this.cluster.catalog.flatNames;
    const pairs = composeNames(optionsFor(inner), optionsFor(outer));
    return this.fitting(hasPods ? composeNames(pairs, optionsFor(betweenPods)) : pairs, collective);
  }

  /** Those of the names that can run the collective here. */
  fitting(names: readonly string[], collective: Collective): Algorithm[] {
    const composable = names.filter((name) => !name.includes('+') || !levelsIn(name).some(isTiered));
    return composable
      .map((name) => this.cluster.catalog.get(name))
      .filter((each) => this.unlessFlawed(each, () => offers(each, collective, this.cluster.topology)));
  }

  /** Best first by estimate. Of algorithms that do the same here, only the first is kept. */
  ranked(problem: Problem, network: Network, algorithms: Algorithm[]): RoundModel[] {
    const rounds = algorithms.flatMap(
      (algorithm) => this.tryOn(problem, algorithm, () => this.cluster.predictor.roundOf(algorithm, problem)) ?? [],
    );
    // Single precision turns differences of rounding into ties, which keep the catalog's order.
    const msOf = (round: RoundModel): number => Math.fround(round.estimate(network).optimisticMs);
    return groupBy(rounds, ({ digest }) => digest)
      .map(([first]) => first)
      .sort((a, b) => msOf(a) - msOf(b));
  }

  /** Undefined, with a warning, if `use` throws for a plug-in. */
  unlessFlawed<T>(algorithm: Algorithm, use: () => T): T | undefined {
    try {
      return use();
    } catch (error) {
      const plugins = this.cluster.catalog.pluginsIn(algorithm.name).join(' and ');
      if (plugins === '') throw error;
      if (!this.warned.has(plugins))
        this.warn(`the plug-in ${plugins} is passed over wherever it is flawed: ${messageOf(error)}`);
      this.warned.add(plugins);
      return undefined;
    }
  }

  /** As `unlessFlawed`. What a flawed schedule throws in the simulator says little, so its proof gives the reason. */
  tryOn<T>(problem: Problem, algorithm: Algorithm, use: () => T): T | undefined {
    return this.unlessFlawed(algorithm, () => {
      try {
        return use();
      } catch (error) {
        prove(scheduleOf(algorithm, problem));
        throw error;
      }
    });
  }
}
