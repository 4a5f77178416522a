// The answers of `hccl plan`: every candidate's time, the lower bound, and what HCCL itself would do.
import type { Topology } from '@hccl/cluster';
import { type Fabric, Network } from '@hccl/fabric';
import { type Algorithm, type Catalog, offers, type Problem, proveCall, provePlugins } from '@hccl/schedule';
import { hcclAlgoLines, type HcclChoice, hcclChoice } from './hccl-rule.js';
import { lowerBoundUs } from './lower-bound.js';
import { predict } from './predict.js';
import { Selector } from './selector.js';
import { bytesOf } from './sizes.js';

export interface PlannedCandidate {
  algorithm: string;
  predictedUs: number;
  /** False where the estimate by steps stands in for the simulator. */
  simulated: boolean;
  steps: number;
  /** The port that is busy for longest, over the whole call. */
  slowestLink: { kind: string; bytes: number; busyUs: number };
}

export interface SizePlan {
  bytes: number;
  chosen: string;
  /** Fastest first. */
  candidates: PlannedCandidate[];
  lowerBoundUs: number;
  /** What HCCL's own rule picks; null where it has no such call. */
  hccl: (HcclChoice & { predictedUs: number | null }) | null;
  /** The best that HCCL_ALGO can select on a real cluster; null where HCCL ignores that variable. */
  hcclAlgo: { line: string; algorithm: string; predictedUs: number } | null;
}

export const COMPOSITIONS_SHOWN = 6;

/** Predicts the algorithms on one cluster, and makes the same choice as its ranks would. */
export class Advisor {
  private readonly network: Network;
  private readonly selector: Selector;

  constructor(
    private readonly catalog: Catalog,
    topology: Topology,
    private readonly fabric: Fabric,
    private readonly roundBytes: number,
  ) {
    const warn = (message: string): void => console.error(`hccl: ${message}`);
    this.network = new Network(fabric);
    this.selector = new Selector(catalog, topology, this.network, roundBytes, undefined, warn);
    provePlugins(catalog, topology);
  }

  predict(algorithm: Algorithm, problem: Problem): PlannedCandidate {
    const { predictedUs, simulated, steps, busiest } = predict(algorithm, problem, this.network, this.roundBytes);
    return {
      algorithm: algorithm.name,
      predictedUs,
      simulated,
      steps,
      slowestLink: { kind: busiest.link, bytes: busiest.bytes, busyUs: 1000 * busiest.ms },
    };
  }

  /** Every bare name that fits, and the best compositions. */
  candidates(problem: Problem): { chosen: string; candidates: PlannedCandidate[] } {
    const { selector, catalog } = this;
    const proved = (algorithm: Algorithm): Algorithm => {
      proveCall(catalog, algorithm, problem, this.roundBytes);
      return algorithm;
    };
    const predictSound = (algorithm: Algorithm): PlannedCandidate[] =>
      selector.candidates.unlessFlawed(algorithm, () => [this.predict(proved(algorithm), problem)]) ?? [];
    const chosen = selector.pickSound((flawed) => selector.choose(problem, flawed), proved);
    const isChosen = ({ algorithm }: PlannedCandidate): number => Number(algorithm === chosen.name);
    const fastestFirst = (a: PlannedCandidate, b: PlannedCandidate): number =>
      Math.fround(a.predictedUs) - Math.fround(b.predictedUs) || isChosen(b) - isChosen(a);
    const hopeful = selector.candidates.promising(selector.typical(problem)).map(({ algorithm }) => algorithm);
    const isComposed = ({ name }: Algorithm): boolean => name.includes('+');
    const composed = [...new Set([chosen, ...hopeful].filter(isComposed))]
      .slice(0, 2 * COMPOSITIONS_SHOWN)
      .flatMap(predictSound);
    const best = composed.sort((a, b) => isChosen(b) - isChosen(a) || fastestFirst(a, b)).slice(0, COMPOSITIONS_SHOWN);
    const bare = catalog.offering(problem.collective, problem.topology).flatMap(predictSound);
    return { chosen: chosen.name, candidates: [...bare, ...best].sort(fastestFirst) };
  }

  plan(problem: Problem): SizePlan {
    const { fabric } = this;
    const { chosen, candidates } = this.candidates(problem);
    const timeOf = (name: string): number | null => {
      const algorithm = this.catalog.get(name);
      if (!offers(algorithm, problem.collective, problem.topology)) return null;
      return (candidates.find((each) => each.algorithm === name) ?? this.predict(algorithm, problem)).predictedUs;
    };
    const hccl = hcclChoice(problem, fabric);
    const lines = hcclAlgoLines(problem, fabric).map((each) => ({
      ...each,
      predictedUs: timeOf(each.algorithm) ?? Infinity,
    }));
    return {
      bytes: bytesOf(problem),
      chosen,
      candidates,
      lowerBoundUs: lowerBoundUs(problem, this.network),
      hccl: hccl ? { ...hccl, predictedUs: timeOf(hccl.algorithm) } : null,
      hcclAlgo: lines.sort((a, b) => Math.fround(a.predictedUs) - Math.fround(b.predictedUs))[0] ?? null,
    };
  }
}
