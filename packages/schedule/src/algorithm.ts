// What an algorithm is, for the built-in ones and for plug-ins alike.
import { badArgument, check, checkOptions, rule, show } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { PATTERNS } from './collectives.js';
import type { Slices } from './slices.js';
import type { Pairs, Parts, Team } from './team.js';

/** An algorithm writes one rank's schedule for each collective that it offers. The V forms use the same methods. */
export interface Algorithm {
  name: string;
  /** Whether it can run on a team of this size. By default it can run on any. */
  fits?(size: number, seats: Topology): boolean;
  /** `auto` weighs it only for calls whose larger buffer has from `minBytes` to `maxBytes`. By name, it runs at any size. */
  minBytes?: number;
  maxBytes?: number;
  /** Leaves `part(i)`, reduced over all members, on member i. */
  reduceScatter?(team: Team, part: Parts): void;
  /** Brings `part(i)` from member i to all. */
  allGather?(team: Team, part: Parts): void;
  scatter?(team: Team, part: Parts, root: number): void;
  gather?(team: Team, part: Parts, root: number): void;
  /** By default, reduceScatter and then allGather. */
  allReduce?(team: Team, data: Slices): void;
  /** By default, scatter and then allGather. */
  broadcast?(team: Team, data: Slices, root: number): void;
  /** By default, reduceScatter and then gather. */
  reduce?(team: Team, data: Slices, root: number): void;
  allToAll?(team: Team, block: Pairs): void;
}

const KEYS = new Set(['name', 'fits', 'minBytes', 'maxBytes', ...PATTERNS]);
const NAME = /^[\p{L}\p{N}_-]{1,200}$/u;
const BYTES = rule<number>('a number of bytes from 0', (bytes) => typeof bytes === 'number' && bytes >= 0);

/** Checks a definition, and adds the collectives that follow from those it has. */
export function defineAlgorithm(definition: Algorithm): Algorithm {
  checkOptions(definition, KEYS, 'defineAlgorithm');
  const { name, minBytes = 0, maxBytes = Infinity, reduceScatter, allGather, scatter, gather } = definition;
  if (typeof name !== 'string' || !NAME.test(name) || name === 'auto' || name === 'all') {
    throw badArgument(
      `an algorithm's name is ${show(name)}, but must be a word of up to 200 letters, digits and dashes, other than auto and all`,
    );
  }
  check(`algorithm ${name}: minBytes`, minBytes, BYTES);
  check(`algorithm ${name}: maxBytes`, maxBytes, BYTES);
  if (minBytes > maxBytes)
    throw badArgument(`algorithm ${name}: minBytes is ${minBytes}, above maxBytes of ${maxBytes}`);
  const wrong = (['fits', ...PATTERNS] as const).find(
    (key) => !['function', 'undefined'].includes(typeof definition[key]),
  );
  if (wrong) throw badArgument(`algorithm ${name}: ${wrong} is ${show(definition[wrong])}, but must be a function`);
  if (!PATTERNS.some((pattern) => definition[pattern])) {
    throw badArgument(`algorithm ${name} offers no collective; give it one of ${PATTERNS.join(', ')}`);
  }
  const inTwo = (first: Algorithm['scatter'], second: Algorithm['gather']): Algorithm['allReduce'] =>
    first &&
    second &&
    ((team: Team, data: Slices, root: number = 0): void => {
      const part = team.split(data);
      first(team, part, root);
      second(team, part, root);
    });
  return {
    ...definition,
    allReduce: definition.allReduce ?? inTwo(reduceScatter, allGather),
    broadcast: definition.broadcast ?? inTwo(scatter, allGather),
    reduce: definition.reduce ?? inTwo(reduceScatter, gather),
  };
}
