// Finds algorithms by name.
import { type AlgoSetting, oursForTemplate } from '@hccl/settings';
import { badArgument, didYouMean, getOrInsert, HcclError, show } from '@hccl/base';
import { shapeOf, type Topology } from '@hccl/cluster';
import type { Algorithm } from './algorithm.js';
import { ahc } from './algorithms/ahc.js';
import { bruck } from './algorithms/bruck.js';
import { mesh } from './algorithms/mesh.js';
import { nb } from './algorithms/nb.js';
import { nhr } from './algorithms/nhr.js';
import { pairwise } from './algorithms/pairwise.js';
import { pipeline } from './algorithms/pipeline.js';
import { rd } from './algorithms/rd.js';
import { rhd } from './algorithms/rhd.js';
import { ring } from './algorithms/ring.js';
import { doubleRing, multiRing } from './algorithms/rings.js';
import { star } from './algorithms/star.js';
import { strict } from './algorithms/strict.js';
import { tree } from './algorithms/tree.js';
import { offers } from './build.js';
import { type Collective, patternOf, PATTERNS } from './collectives.js';
import { algorithmNamed, levelsIn } from './names.js';

// Among equals, the earlier one is chosen.
const BUILT_IN = [ring, mesh, rhd, nhr, nb, doubleRing, rd, tree, star, pairwise, bruck, pipeline, ahc];

/** These look at servers themselves, so they cannot be one level of a composition. */
export const isTiered = (name: string): boolean => name === 'pipeline' || name === 'ahc';

/** `auto` is the fastest by our model, and `library` is what the vendor's library would run. */
export type Choice = 'auto' | 'library';

export const isChoice = (name: unknown): name is Choice => name === 'auto' || name === 'library';

/** HCCL_ALGO also takes the names of HCCL's templates, for ours. */
const isReserved = (name: string): boolean =>
  isChoice(name) || name === multiRing.name || name === strict.name || oursForTemplate(name) !== undefined;

/** The algorithms by name: built in, plugged in, and composed of those. */
export class Catalog {
  readonly bare: readonly Algorithm[];
  /** The names that can be one level of a composition. */
  readonly flatNames: readonly string[];
  private readonly composed = new Map<string, Algorithm>();

  constructor(readonly plugins: readonly Algorithm[] = []) {
    this.bare = [...BUILT_IN, ...plugins];
    this.flatNames = this.bare.map(({ name }) => name).filter((name) => !isTiered(name));
    const taken = plugins.find(
      ({ name }) => isReserved(name) || this.bare.filter((each) => each.name === name).length > 1,
    );
    if (taken)
      throw badArgument(
        `a plug-in is named ${taken.name}, but that name is taken; rename it or, if it is XML, its file`,
      );
  }

  get(name: string): Algorithm {
    return getOrInsert(this.composed, name, () =>
      algorithmNamed(String(name), (word, isAlone) => this.find(word, isAlone)),
    );
  }

  /** The algorithm, if it can run this collective here. */
  fitting(name: string, collective: Collective, topology: Topology): Algorithm {
    const algorithm = this.get(name);
    if (offers(algorithm, collective, topology)) return algorithm;
    const others = this.offering(collective, topology).map((each) => each.name);
    const message = `${name} does not fit ${collective} on ${shapeOf(topology)} ranks${this.describeUse(algorithm, collective)}; these do: auto, ${others.join(', ')}`;
    throw new HcclError('HCCL_E_NOT_SUPPORT', message);
  }

  offering(collective: Collective, topology: Topology): Algorithm[] {
    return this.bare.filter((algorithm) => offers(algorithm, collective, topology));
  }

  /** The algorithm that HCCL_ALGO names, if it names one, and not a choice. */
  namedBy({ name }: AlgoSetting): Algorithm | undefined {
    return name === undefined || isChoice(name) ? undefined : this.get(name);
  }

  /** The plug-ins among an algorithm's levels. */
  pluginsIn(name: string): string[] {
    return levelsIn(name).filter((word) => this.plugins.some((plugin) => plugin.name === word));
  }

  /** The plug-ins that have told `auto` not to weigh them for a call of this size. */
  pluginsUnsuitedTo(bytes: number): string[] {
    const unsuited = this.plugins.filter(
      ({ minBytes = 0, maxBytes = Infinity }) => bytes < minBytes || bytes > maxBytes,
    );
    return unsuited.map(({ name }) => name);
  }

  /** False also for an algorithm that is in no catalog, whatever its name. */
  isBuiltIn(algorithm: Algorithm): boolean {
    const { name } = algorithm;
    const isKnown = algorithm === strict || BUILT_IN.includes(algorithm) || this.composed.get(name) === algorithm;
    return isKnown && !this.usesPlugin(name);
  }

  usesPlugin(name: string): boolean {
    return this.pluginsIn(name).length > 0;
  }

  /** What a plug-in that does not fit a call is for. */
  private describeUse(algorithm: Algorithm, collective: Collective): string {
    if (!this.plugins.includes(algorithm)) return '';
    if (algorithm[patternOf(collective)]) return ', as it is for other numbers of ranks';
    return `, as it is only for ${PATTERNS.filter((pattern) => algorithm[pattern]).join(', ')}`;
  }

  private find(word: string, isAlone: boolean): Algorithm {
    const known = [...this.bare, multiRing];
    const found = known.find((algorithm) => algorithm.name === word);
    if (!found) {
      const names = ['auto', 'library', ...known.map((algorithm) => algorithm.name)];
      throw badArgument(
        `${show(word)} is not an algorithm; there are ${names.join(', ')}, and compositions such as mesh+ring${didYouMean(word, names)}`,
      );
    }
    if (isAlone || !(isTiered(word) || found === multiRing)) return found;
    throw badArgument(`${word} is hierarchical already, and cannot be one level of another algorithm`);
  }
}
