// Which algorithms are worth comparing for a call, and a first ranking of them by estimate.
import { messageOf } from '@hccl/base';
import { type Levels, podsOf, serversOf, type Topology } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import {
  type Algorithm,
  type Catalog,
  type Collective,
  isTiered,
  offers,
  type Problem,
  prove,
  scheduleOf,
} from '@hccl/schedule';
import { type Estimate, estimateRound, sampleRanks } from './estimate.js';

export interface Candidate extends Pick<Estimate, 'hopefulMs' | 'likelyMs' | 'work'> {
  algorithm: Algorithm;
}

/** Every pair of levels would be dozens, and every triple hundreds. So only this many inner levels go into pairs. */
const INNER_LEVELS_TRIED = 4;

const composeNames = (inner: readonly string[], outer: readonly string[]): string[] =>
  inner.flatMap((prefix) => outer.map((name) => `${prefix}+${name}`));

/** Lists the candidates on one communicator. A plug-in that throws is passed over, with one warning. */
export class Candidates {
  private readonly isOneServer: boolean;
  private readonly hasPods: boolean;
  private readonly warned = new Set<string>();

  constructor(
    private readonly catalog: Catalog,
    private readonly topology: Topology,
    private readonly network: Network,
    private readonly warn: (message: string) => void,
  ) {
    this.isOneServer = serversOf(topology).length === 1;
    this.hasPods = podsOf(topology).length > 1;
  }

  /** The bare algorithms that fit and the promising compositions, best first. `flawed` names plug-ins to leave out. */
  promising(problem: Problem, flawed: readonly string[] = []): Candidate[] {
    const isSound = (name: string): boolean => !flawed.includes(name);
    const fitting = (names: string[]): Algorithm[] => this.fitting(names, problem.collective);
    const bare = fitting(this.catalog.bare.map(({ name }) => name).filter(isSound));
    if (!this.network.paced || this.isOneServer) return this.ranked(problem, bare);

    const flat = this.catalog.flatNames.filter(isSound);
    const bestInner = this.ranked(problem, fitting(composeNames(flat, ['mesh'])))
      .slice(0, INNER_LEVELS_TRIED)
      .map(({ algorithm }) => algorithm.name.split('+')[0]);
    const inner = flat.filter((name) => bestInner.includes(name));
    const pairs = fitting(composeNames(inner, flat));
    const triples = this.hasPods ? fitting(composeNames(composeNames([bestInner[0]], flat), flat)) : [];
    return this.ranked(problem, [...bare, ...pairs, ...triples]);
  }

  /** What HCCL_ALGO's levels leave open; nothing if they say nothing about this cluster or do not fit the call. */
  allowedBy([inner, outer, top]: Levels, collective: Collective): Algorithm[] {
    if (this.isOneServer) return inner ? this.fitting([inner], collective) : [];
    const betweenPods = this.hasPods ? top : undefined;
    if (!inner && !outer && !betweenPods) return [];
    const tiered = [outer, betweenPods].find((name) => name && isTiered(name));
    if (tiered) return this.fitting([tiered], collective);
    if (outer === 'pairwise' && !inner) return this.fitting([outer], collective);
    const optionsFor = (name: string | undefined): readonly string[] => (name ? [name] : this.catalog.flatNames);
    const pairs = composeNames(optionsFor(inner), optionsFor(outer));
    return this.fitting(this.hasPods ? composeNames(pairs, optionsFor(betweenPods)) : pairs, collective);
  }

  /** Those of the names that can run the collective here. */
  fitting(names: readonly string[], collective: Collective): Algorithm[] {
    const composable = names.filter((name) => !name.includes('+') || !name.split('+').some(isTiered));
    return composable
      .map((name) => this.catalog.get(name))
      .filter((each) => this.unlessFlawed(each, () => offers(each, collective, this.topology)));
  }

  /** Best first by estimate. Of algorithms that do the same here, only the first is kept. */
  ranked(problem: Problem, algorithms: Algorithm[]): Candidate[] {
    const sample = sampleRanks(problem, this.network);
    const byLikeness = new Map<number, Candidate>();
    for (const algorithm of algorithms) {
      const estimate = this.tryOn(problem, algorithm, () => estimateRound(algorithm, problem, this.network, sample));
      if (!estimate) continue;
      const { likeness, hopefulMs, likelyMs, work } = estimate;
      if (!byLikeness.has(likeness)) byLikeness.set(likeness, { algorithm, hopefulMs, likelyMs, work });
    }
    // Single precision turns differences of rounding into ties, which keep the catalog's order.
    return [...byLikeness.values()].sort((a, b) => Math.fround(a.hopefulMs) - Math.fround(b.hopefulMs));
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
