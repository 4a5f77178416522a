// Proves algorithms over many clusters, for `verify` in code and on the command line.
import { HcclError, range } from '@hccl/base';
import { parseShape, type Topology } from '@hccl/cluster';
import { type Fabric, networkOf } from '@hccl/fabric';
import { type Algorithm, type Catalog, type Collective, proveOn, strict, UNEVEN_AND_EVEN_SHAPES } from '@hccl/schedule';

type Shape = string | number;

/** Compositions add no new steps, only new ways to cut the data, so a few awkward shapes cover them. */
const COMPOSITION_SHAPES = ['2x2', '3x3', '1+4+2', '8+2', '2x3x2'];

/** One algorithm, or a family of them. */
export interface Subject {
  name: string;
  algorithms: Algorithm[];
  /** The shapes that cover it, if not the usual ones. */
  shapes?: Shape[];
}

export const subjectOf = (algorithm: Algorithm, name: string = algorithm.name): Subject => ({
  name,
  algorithms: [algorithm],
});

export function allSubjects(catalog: Catalog): Subject[] {
  const flat = catalog.flatNames;
  const pairs = flat.flatMap((inner) => flat.map((outer) => `${inner}+${outer}`));
  const algorithms = [...pairs, ...pairs.map((pair) => `mesh+${pair}`)].map((name) => catalog.get(name));
  return [
    ...[...catalog.bare, strict].map((each) => subjectOf(each)),
    { name: 'compositions', algorithms, shapes: COMPOSITION_SHAPES },
  ];
}

/** One server of each size up to `ranks`, and a range of even and uneven clusters. */
export const usualShapes = (ranks: number): Shape[] => [...range(ranks).map((i) => i + 1), ...UNEVEN_AND_EVEN_SHAPES];

export const topologiesOf = (fabric: Fabric, shapes: readonly Shape[], maxRanks: number = Infinity): Topology[] =>
  shapes
    .map(parseShape)
    .filter(({ length }) => length <= maxRanks)
    .map((topology) => networkOf(fabric, topology).topology);

/** It stops at the first flaw, and gives the number of proofs before that. */
export function proveSubject(
  { algorithms }: Subject,
  topologies: Topology[],
  collectives: readonly Collective[],
  onTopology?: (topology: Topology) => void,
): { proofs: number; flaw?: HcclError } {
  let proofs = 0;
  try {
    for (const topology of topologies) {
      onTopology?.(topology);
      for (const algorithm of algorithms) proofs += proveOn(algorithm, topology, collectives);
    }
    return { proofs };
  } catch (flaw) {
    if (flaw instanceof HcclError) return { proofs, flaw };
    throw flaw;
  }
}

export const fitsNothing = (name: string): HcclError =>
  new HcclError('HCCL_E_NOT_SUPPORT', `${name} fits none of these shapes and collectives`);
