// The page of `hccl plan --report`.
import { range, sum } from '@hccl/base';
import type { RankTable } from '@hccl/cluster';
import type { FabricPlans } from '@hccl/model';
import { outlineOf } from '@hccl/planner';
import type { Algorithm, Problem } from '@hccl/schedule';
import { type OutputFile } from '../output-files.js';
import { changeOf } from '../output.js';
import { basesOfFabrics, conclusionOfPlans, fabricOf, winnerOf } from '../plan-text.js';
import { MAX_RANKS_DRAWN } from './data.js';
import { writeReport } from './write.js';

function linkBytes(algorithm: Algorithm, problem: Problem): number[][] {
  const ranks = range(problem.topology.length);
  return ranks.map((rank) => {
    const sends = outlineOf(algorithm, problem, rank).transfers.filter(({ action }) => action === 'send');
    return ranks.map((to) => sum(sends.filter(({ peer }) => peer === to).map(({ bytes }) => bytes)));
  });
}

function compareFabrics(results: FabricPlans[], wereNamed: boolean): string[] {
  const timeOn = ({ plans }: FabricPlans): number => winnerOf(plans.at(-1)!).predictedUs;
  const [first] = results;
  const [best] = results.toSorted((a, b) => timeOn(a) - timeOn(b));
  const against = best === first ? '' : `, ${changeOf(timeOn(best), timeOn(first))} against ${fabricOf(first)}`;
  return [`The fastest fabric is ${fabricOf(best)}${against}.`, ...conclusionOfPlans(best, wereNamed)];
}

/** For one fabric it draws every candidate, and for several the winner on each. */
export async function writePlanReport(
  file: OutputFile,
  table: RankTable,
  results: FabricPlans[],
  wereNamed: boolean,
): Promise<void> {
  const [{ model, plans, lastProblem }] = results;
  const last = plans.at(-1)!;
  const ofCandidates = plans.flatMap(({ bytes, candidates, winner }) =>
    candidates.map(({ algorithm, predictedUs }) => ({ algorithm, bytes, predictedUs, winner: algorithm === winner })),
  );
  const ofFabrics = results.flatMap((each) =>
    each.plans.map((plan, i) => {
      const { predictedUs } = winnerOf(plan);
      const winner = results.every((other) => winnerOf(other.plans[i]).predictedUs >= predictedUs);
      return { algorithm: fabricOf(each), bytes: plan.bytes, predictedUs, winner };
    }),
  );
  const drawn = table.topology.length <= MAX_RANKS_DRAWN ? last.candidates : [];
  const ofLibrary = plans.flatMap(({ library }) => library?.algorithm ?? []);
  await writeReport(file, lastProblem.collective, model.network, table, {
    ...(results.length === 1
      ? { conclusion: conclusionOfPlans(results[0], wereNamed), notable: ofLibrary, points: ofCandidates }
      : { conclusion: compareFabrics(results, wereNamed), notable: results.map(fabricOf), points: ofFabrics }),
    basis: basesOfFabrics(results),
    links: drawn.map(({ algorithm }) => ({
      algorithm,
      bytes: last.bytes,
      sent: linkBytes(model.algorithmNamed(algorithm), lastProblem),
    })),
  });
}
