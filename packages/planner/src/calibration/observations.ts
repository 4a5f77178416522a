// The times of a sweep, each with the formula that should give it.
import { spans } from '@hccl/cluster';
import type { CallClass, Fabric } from '@hccl/fabric';
import type { Catalog } from '@hccl/schedule';
import type { Sweep } from '../logs/sweep.js';
import { STAND_INS, type StandIn, type TunedCall, tunedCallOf } from '../vendors/nccl.js';
import type { Formula } from './formula.js';
import { Subject } from './subject.js';

export interface Model {
  formula: Formula;
  /** The simulator's time over the formula's, as last seen. */
  correction: number;
}

export interface Observation {
  call: CallClass;
  bytes: number;
  timeUs: number;
  /** Times at sizes that lie close together say much the same, and so count for less. */
  weight: number;
  /** Set if NCCL's tuner chose its algorithm. For any other call, the models are all one object. */
  tuned: TunedCall | undefined;
  models: Record<StandIn, Model>;
}

/** A sweep counts in full if its sizes are this many doublings apart. */
const DOUBLINGS_FOR_EACH_TIME = 2;

export function observationsOf(sweep: Sweep, base: Fabric, catalog: Catalog): Observation[] {
  const { points, algorithm, operation, topology } = sweep;
  const subjectBy = (name: string): Subject =>
    new Subject({ ...sweep, algorithm: name }, { ...base, regimes: [] }, catalog);
  const isTuned =
    base.library === 'nccl' && algorithm === 'library' && operation === 'allReduce' && spans(topology, 'server');
  const subjects = isTuned
    ? [STAND_INS.ring, STAND_INS.tree, STAND_INS.fastTree].map((each) => subjectBy(each.algorithm))
    : [subjectBy(algorithm)];
  const doublings = Math.log2(points.at(-1)!.bytes / points[0].bytes);
  const weight = Math.min(1, (1 + doublings / DOUBLINGS_FOR_EACH_TIME) / points.length);
  return points.map((point) => {
    const { problem, perRound } = subjects[0].callOf(point);
    const [ring, tree = ring, fastTree = ring] = subjects.map((each) => ({
      formula: each.formulaFor(point),
      correction: 1,
    }));
    return {
      call: subjects[0].classOf(point),
      bytes: point.bytes,
      timeUs: point.timeUs,
      weight,
      tuned: isTuned ? tunedCallOf(problem, perRound * problem.elementBytes) : undefined,
      models: { ring, tree, fastTree },
    };
  });
}
