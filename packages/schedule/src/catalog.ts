// Finds algorithms by name.
import { badArgument, getOrInsert, HcclError, show } from '@hccl/base';
import { type AlgoSetting, shapeOf, type Topology } from '@hccl/cluster';
import type { Algorithm } from './algorithm.js';
import { ahc } from './algorithms/ahc.js';
import { bruck } from './algorithms/bruck.js';
import { doubleRing } from './algorithms/double-ring.js';
import { mesh } from './algorithms/mesh.js';
import { nb } from './algorithms/nb.js';
import { nhr } from './algorithms/nhr.js';
import { pairwise } from './algorithms/pairwise.js';
import { pipeline } from './algorithms/pipeline.js';
import { rd } from './algorithms/rd.js';
import { rhd } from './algorithms/rhd.js';
import { ring } from './algorithms/ring.js';
import { star } from './algorithms/star.js';
import { tree } from './algorithms/tree.js';
import { offers } from './build.js';
import type { Collective } from './collectives.js';
import { compose } from './hierarchy.js';

// Among equals, the earlier one is chosen.
const BUILT_IN = [ring, mesh, rhd, nhr, nb, doubleRing, rd, tree, star, pairwise, bruck, pipeline, ahc];

/** These look at servers themselves, so they cannot be one level of a composition. */
export const isTiered = (name: string): boolean => name === 'pipeline' || name === 'ahc';

/** The algorithms by name: built in, plugged in, and composed of those. */
export class Catalog {
  readonly bare: readonly Algorithm[];
  /** The names that can be one level of a composition. */
  readonly flatNames: readonly string[];
  private readonly composed = new Map<string, Algorithm>();

  constructor(readonly plugins: readonly Algorithm[] = []) {
    this.bare = [...BUILT_IN, ...plugins];
    this.flatNames = this.bare.map(({ name }) => name).filter((name) => !isTiered(name));
    const twice = this.bare.find((algorithm, i) => this.bare.findIndex(({ name }) => name === algorithm.name) < i);
    if (twice) throw badArgument(`a plug-in is named ${twice.name}, but that name is taken`);
  }

  get(name: string): Algorithm {
    return getOrInsert(this.composed, name, () => {
      const words = String(name).split('+');
      if (words.length > 3) throw badArgument(`the algorithm ${show(name)} has more than three levels`);
      const [inner, outer, top] = words.map((word) => {
        const found = this.bare.find((algorithm) => algorithm.name === word);
        if (found && (words.length === 1 || !isTiered(word))) return found;
        if (found) throw badArgument(`${word} is hierarchical already, and cannot be a level of ${show(name)}`);
        const names = this.bare.map((algorithm) => algorithm.name).join(', ');
        throw badArgument(
          `${show(word)} is not an algorithm; there are auto, ${names}, and compositions such as mesh+ring`,
        );
      });
      if (!outer) return inner;
      return compose(inner, top ? compose(outer, top, 'pod') : outer, 'server');
    });
  }

  /** The algorithm, if it can run this collective here. */
  fitting(name: string, collective: Collective, topology: Topology): Algorithm {
    const algorithm = this.get(name);
    if (offers(algorithm, collective, topology)) return algorithm;
    const others = this.offering(collective, topology).map((each) => each.name);
    const message = `${name} does not fit ${collective} on ${shapeOf(topology)} ranks; these do: auto, ${others.join(', ')}`;
    throw new HcclError('HCCL_E_NOT_SUPPORT', message);
  }

  offering(collective: Collective, topology: Topology): Algorithm[] {
    return this.bare.filter((algorithm) => offers(algorithm, collective, topology));
  }

  /** The algorithm that HCCL_ALGO names, if it names one. */
  namedBy({ name, standIn }: AlgoSetting): Algorithm | undefined {
    if (name === undefined) return undefined;
    return this.get(standIn !== undefined && !this.usesPlugin(name) ? standIn : name);
  }

  /** The plug-ins among an algorithm's levels. */
  pluginsIn(name: string): string[] {
    return name.split('+').filter((word) => this.plugins.some((plugin) => plugin.name === word));
  }

  usesPlugin(name: string): boolean {
    return this.pluginsIn(name).length > 0;
  }
}
