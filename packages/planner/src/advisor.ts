// The answers of `hccl plan`: every candidate's time, the lower bound, and what the vendor's library would do.
import { getOrInsert, groupBy, sum } from '@hccl/base';
import { provePlugins, strict, type Algorithm, type Problem } from '@hccl/schedule';
import { callNameOf } from './call-costs.js';
import type { ClusterModel } from './cluster-model.js';
import { CLOSE_RACE_PERCENT, evidenceFor, type Evidence } from './evidence.js';
import { lowerBoundUs } from './lower-bound.js';
import { MAX_WORK, type Prediction } from './predictor.js';
import { bytesOf } from './sizes.js';
import type { DataKind } from './vendors/call.js';
import { type AlgoLine, algoLines, algoVariableOf, libraryChoice } from './vendors/library.js';

export interface PlannedCandidate {
  /** The name that was asked for, such as `auto`, and the one that it stands for. */
  requested: string;
  algorithm: string;
  predictedUs: number;
  /** False where the estimate by steps stands in for the simulator. */
  simulated: boolean;
  steps: number;
  /** The port or shared link that is busy for longest, over the whole call. */
  slowestLink: { kind: string; bytes: number; busyUs: number };
  /** Set if a plug-in in it has told `auto` not to weigh it at this size. */
  outsideItsRange?: true;
}

export interface PlannedLibrary {
  algorithm: string;
  reason: string;
  predictedUs: number;
}

export interface SizePlan {
  bytes: number;
  /** What ranks run if a call names no algorithm or, if algorithms were named, the fastest of those. */
  chosen: string;
  /** The fastest, which is the chosen one unless another is clearly faster. */
  winner: string;
  /** Fastest first. */
  candidates: PlannedCandidate[];
  /** The other candidates that hardware could well show to be as fast as the winner. */
  tooCloseToCall: string[];
  lowerBoundUs: number;
  /** What the vendor's library runs; null where it has no such call. */
  library: PlannedLibrary | null;
  /** The best that HCCL_ALGO can select on a real cluster; null where HCCL ignores that variable. */
  hcclAlgo: (AlgoLine & { predictedUs: number }) | null;
  /** The same for NCCL_ALGO, on a fabric of NCCL. */
  ncclAlgo: SizePlan['hcclAlgo'];
  evidence: Evidence['kind'];
  expectedErrorPercent: number;
  basis: string;
}

/** Candidates whose times are within this ratio do the same, under different names. */
export const SAME_TIME_RATIO = 1.005;

const COMPOSITIONS_SHOWN = 6;
/** Once the simulations of one call have taken this many tasks, the algorithms that are left get only a few each. */
const PLAN_WORK = 600_000;
const LATE_WORK = 12_000;
/** On more ranks than this, the estimates take much of the time, which leaves less for simulations. */
const LARGE_CLUSTER = 256;
const LARGE_PLAN_WORK = 150_000;

/** Single precision turns differences of rounding into ties. */
const byTime = (a: { predictedUs: number }, b: { predictedUs: number }): number =>
  Math.fround(a.predictedUs) - Math.fround(b.predictedUs);

/** Predicts the algorithms on one cluster, and makes the same choice as its ranks would. */
export class Advisor {
  /** For the problem that was last asked about, by algorithm. */
  private predicted = { problem: undefined as Problem | undefined, byName: new Map<string, Prediction>() };

  /** Problems must be on the model's topology. */
  constructor(
    private readonly model: ClusterModel,
    private readonly data: DataKind,
  ) {
    provePlugins(model.catalog, model.topology);
  }

  /** Every bare name that fits, and the best compositions. `urgent` are predicted before the work is used up. */
  candidates(problem: Problem, urgent: readonly string[] = []): { chosen: string; candidates: PlannedCandidate[] } {
    const { model, data } = this;
    const { selector, catalog } = model;
    const chosen = this.resolve(undefined, problem);
    const automatic = { ...this.predict(chosen, problem), requested: 'auto' };
    // No name can change what runs.
    if (model.isStrict(problem.collective, { ...data, algorithm: chosen }))
      return { chosen: chosen.name, candidates: [automatic] };
    const predictSound = (algorithm: Algorithm): PlannedCandidate[] =>
      algorithm === strict
        ? [automatic]
        : (selector.candidates.unlessFlawed(algorithm, () => [
            this.predict(this.resolve(algorithm, problem), problem),
          ]) ?? []);
    const isChosen = ({ algorithm }: PlannedCandidate): number => Number(algorithm === chosen.name);
    const bare = catalog.offering(problem.collective, problem.topology);
    const hopeful = [...new Set([chosen, ...selector.promising(problem).map(({ algorithm }) => algorithm)])];
    const composed = hopeful.filter((algorithm) => !bare.includes(algorithm));
    const likely = composed.slice(0, COMPOSITIONS_SHOWN);
    const inOrder = [
      chosen,
      ...urgent.map((name) => catalog.get(name)),
      ...hopeful.filter((each) => bare.includes(each) || likely.includes(each)),
    ];
    inOrder.forEach(predictSound);
    // Estimates may misjudge, so more compositions are tried where that is cheap.
    const unlikely = composed.slice(COMPOSITIONS_SHOWN, 2 * COMPOSITIONS_SHOWN);
    const best = [
      ...likely.flatMap(predictSound),
      ...unlikely.flatMap((each) => (this.hasWorkLeft ? predictSound(each) : [])),
    ]
      .sort((a, b) => isChosen(b) - isChosen(a) || byTime(a, b))
      .slice(0, COMPOSITIONS_SHOWN);
    const candidates = [...bare.flatMap(predictSound), ...best];
    return { chosen: chosen.name, candidates: candidates.sort((a, b) => byTime(a, b) || isChosen(b) - isChosen(a)) };
  }

  /** With `names`, only those are candidates. `all` among them stands for the usual ones. */
  plan(problem: Problem, names: readonly (string | Algorithm)[] = []): SizePlan {
    const { model, data } = this;
    const { network, sizes } = model;
    const timeOf = (name: string): number => this.predict(model.algorithmNamed(name), problem).predictedUs;
    const choice = libraryChoice(problem, data, network, sizes);
    const offered = algoLines(problem, data, network, sizes);
    const urgent = [choice ?? [], offered].flat().map(({ algorithm }) => algorithm);
    const { chosen, candidates } = names.length === 0 ? this.candidates(problem, urgent) : this.named(problem, names);
    const library = choice
      ? { algorithm: choice.algorithm, reason: choice.reason, predictedUs: timeOf(choice.algorithm) }
      : null;
    const lines = offered.map((each) => ({
      ...each,
      predictedUs: timeOf(each.algorithm),
    }));
    const [best = null] = lines.sort(byTime);
    const [fastest] = candidates;
    const winner = SAME_TIME_RATIO * fastest.predictedUs < timeOf(chosen) ? fastest.algorithm : chosen;
    const isClose = (us: number): boolean =>
      Math.max(us, timeOf(winner)) <= (1 + CLOSE_RACE_PERCENT / 100) * Math.min(us, timeOf(winner));
    const close = candidates.filter(({ algorithm, predictedUs }) => algorithm !== winner && isClose(predictedUs));
    const bytes = bytesOf(problem);
    const evidence = evidenceFor(network.fabric, callNameOf(problem.collective), problem.topology, bytes);
    return {
      bytes,
      chosen,
      winner,
      candidates,
      tooCloseToCall: [...new Set(close.map(({ algorithm }) => algorithm))],
      lowerBoundUs: lowerBoundUs(problem, network),
      library,
      hcclAlgo: algoVariableOf(network) === 'HCCL_ALGO' ? best : null,
      ncclAlgo: algoVariableOf(network) === 'NCCL_ALGO' ? best : null,
      evidence: evidence.kind,
      expectedErrorPercent: evidence.errorPercent,
      basis: evidence.basis,
    };
  }

  private resolve(algorithm: string | Algorithm | undefined, problem: Problem): Algorithm {
    return this.model.resolveCall({ ...this.data, problem, algorithm }).algorithm;
  }

  private get hasWorkLeft(): boolean {
    const planWork = this.model.network.topology.length > LARGE_CLUSTER ? LARGE_PLAN_WORK : PLAN_WORK;
    return sum([...this.predicted.byName.values()].map(({ work }) => work)) < planWork;
  }

  private named(
    problem: Problem,
    names: readonly (string | Algorithm)[],
  ): { chosen: string; candidates: PlannedCandidate[] } {
    const all = names.flatMap((name) =>
      name === 'all'
        ? this.candidates(problem).candidates
        : [
            {
              ...this.predict(this.resolve(name, problem), problem),
              requested: typeof name === 'string' ? name : name.name,
            },
          ],
    );
    const candidates = groupBy(all, ({ requested }) => requested)
      .map(([first]) => first)
      .sort(byTime);
    return { chosen: candidates[0].algorithm, candidates };
  }

  private predict(algorithm: Algorithm, problem: Problem): PlannedCandidate {
    const { name } = algorithm;
    if (this.predicted.problem !== problem) this.predicted = { problem, byName: new Map() };
    const prediction = getOrInsert(this.predicted.byName, name, () =>
      this.model.predictor.predict(algorithm, problem, this.hasWorkLeft ? MAX_WORK : LATE_WORK),
    );
    const { predictedUs, simulated, steps, busiest } = prediction;
    const slowestLink = { kind: busiest.link, bytes: busiest.bytes, busyUs: 1000 * busiest.ms };
    const unsuited = this.model.catalog.pluginsUnsuitedTo(bytesOf(problem));
    const outsideItsRange = this.model.catalog.pluginsIn(name).some((plugin) => unsuited.includes(plugin)) || undefined;
    return { requested: name, algorithm: name, predictedUs, simulated, steps, slowestLink, outsideItsRange };
  }
}
