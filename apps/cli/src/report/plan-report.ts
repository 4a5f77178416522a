// The page of `hccl plan --report`.
import { range, sum } from '@hccl/base';
import type { RankTable } from '@hccl/cluster';
import type { FabricPlans } from '@hccl/model';
import { countOf, stepsOf, type Algorithm, type Problem } from '@hccl/schedule';
import { type OutputFile } from '../output-files.js';
import { changeOf } from '../output.js';
import { basesOf, conclusionOfPlans, winnerOf } from '../plan-text.js';
import { MAX_RANKS_DRAWN } from './data.js';
import { writeReport } from './write.js';

function linkBytes(algorithm: Algorithm, problem: Problem): number[][] {
  const ranks = range(problem.topology.length);
  return ranks.map((rank) => {
    const sends = stepsOf(algorithm, problem, rank).flatMap((step) =>
      step.transfers.filter(({ action }) => action === 'send'),
    );
    return ranks.map(
      (to) => problem.elementBytes * sum(sends.filter(({ peer }) => peer === to).map(({ slices }) => countOf(slices))),
    );
  });
}

function compareFabrics(results: FabricPlans[], wereNamed: boolean): string[] {
  const timeOn = ({ plans }: FabricPlans): number => winnerOf(plans.at(-1)!).predictedUs;
  const [first] = results;
  const [best] = results.toSorted((a, b) => timeOn(a) - timeOn(b));
  const against =
    best === first ? '' : `, ${changeOf(timeOn(best), timeOn(first))} against ${first.model.network.fabric.name}`;
  return [`The fastest fabric is ${best.model.network.fabric.name}${against}.`, ...conclusionOfPlans(best, wereNamed)];
}

/** For one fabric it draws every candidate, and for several the winner on each. */
export async function writePlanReport(
  file: OutputFile,
  table: RankTable,
  results: FabricPlans[],
  wereNamed: boolean,
): Promise<void> {
  const [{ model, plans, lastProblem }] = results;
  const { network } = model;
  const last = plans.at(-1)!;
  const ofCandidates = plans.flatMap(({ bytes, candidates, winner }) =>
    candidates.map(({ algorithm, predictedUs }) => ({ algorithm, bytes, predictedUs, winner: algorithm === winner })),
  );
  const ofFabrics = results.flatMap((each) =>
    each.plans.map((plan, i) => {
      const { predictedUs } = winnerOf(plan);
      const winner = results.every((other) => winnerOf(other.plans[i]).predictedUs >= predictedUs);
      return { algorithm: each.model.network.fabric.name, bytes: plan.bytes, predictedUs, winner };
    }),
  );
  const drawn = table.topology.length <= MAX_RANKS_DRAWN ? last.candidates : [];
  const basisOf = (each: FabricPlans): string[] =>
    basesOf(each.plans).map((basis) => (results.length > 1 ? `${each.model.network.fabric.name}: ${basis}` : basis));
  await writeReport(file, lastProblem.collective, { ...table, topology: network.topology }, network.fabric, {
    conclusion: results.length === 1 ? conclusionOfPlans(results[0], wereNamed) : compareFabrics(results, wereNamed),
    basis: results.flatMap(basisOf),
    notable:
      results.length === 1
        ? plans.flatMap(({ library }) => library?.algorithm ?? [])
        : results.map((each) => each.model.network.fabric.name),
    points: results.length === 1 ? ofCandidates : ofFabrics,
    links: drawn.map(({ algorithm }) => ({
      algorithm,
      bytes: last.bytes,
      sent: linkBytes(model.algorithmNamed(algorithm), lastProblem),
    })),
  });
}
