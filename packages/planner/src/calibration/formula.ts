// A fit tries hundreds of thousands of predictions, which no simulator could make. So each call is first reduced to a
// closed formula in the parameters, by the reasoning of the estimate: the busiest link, plus the other steps.
import { getOrInsert, sum } from '@hccl/base';
import { isUplink, LEVEL_NAMES, msPerByte, type Network, type NetworkLink } from '@hccl/fabric';
import { type Algorithm, longestCount, loweringStyleFor, type Problem, roundOf } from '@hccl/schedule';
import { outlineOf, walkLinks } from '../link-walk.js';
import type { ResolvedCall } from '../predictor.js';
import { sampleRanks } from '../sample.js';
import { CALL_INDEX, indexOfTerm, PARAMETER_COUNT, type FitParameters } from './parameters.js';

/** A time, as a coefficient for each parameter. */
type Row = number[];

const blank = (): Row => new Array<number>(PARAMETER_COUNT).fill(0);

function addTo(total: Row, row: Row, times: number = 1): Row {
  row.forEach((value, i) => (total[i] += times * value));
  return total;
}

/** A step's first chunks on one link, and how far out the outermost level of those is. */
interface FirstChunks {
  row: Row;
  depth: number;
}

/** The rows of one round, whose startup costs count `starts` times and whose bytes `rounds` times. */
function rowsOf(algorithm: Algorithm, round: Problem, network: Network, starts: number, rounds: number): Row[] {
  const { chunkBytes } = loweringStyleFor(network);
  const tallies = new Map<NetworkLink, { whole: Row; firsts: Map<number, FirstChunks> }>();
  for (const [rank, weight] of sampleRanks(round, network)) {
    const outline = outlineOf(algorithm, round, rank);
    walkLinks(network, round.topology, outline, ({ step, bytes, isFenced }, { level }, hop, paysStep, paysPeer) => {
      const tally = getOrInsert(tallies, hop.link, () => ({ whole: blank(), firsts: new Map() }));
      const first = getOrInsert(tally.firsts, step, () => ({ row: blank(), depth: 0 }));
      const slowness = ((isUplink(hop) ? weight : 1) * hop.msPerByte) / msPerByte(network.fabric[level]!.bandwidthGBps);
      const count = (row: Row, share: number): void => {
        if (paysStep) row[indexOfTerm(level, 'stepUs')] += starts;
        if (paysPeer) row[indexOfTerm(level, 'peerUs')] += starts;
        row[indexOfTerm(level, 'usPerByte')] += rounds * slowness * share * bytes;
      };
      count(tally.whole, 1);
      count(first.row, isFenced ? 1 : Math.min(1, chunkBytes / bytes));
      // Which first chunks take longest depends on the parameters. They are taken to be those of an outer level.
      if (paysPeer) first.depth = Math.max(first.depth, 1 + LEVEL_NAMES.indexOf(level));
    });
  }
  const slowest = new Map<number, FirstChunks>();
  for (const { firsts } of tallies.values())
    for (const [step, first] of firsts) if (first.depth > (slowest.get(step)?.depth ?? -1)) slowest.set(step, first);
  const path = [...slowest.values()].reduce((total, { row }) => addTo(total, row), blank());
  const withOtherSteps = [...tallies.values()].map(({ whole, firsts }) =>
    [...firsts.keys()].reduce((total, step) => addTo(total, slowest.get(step)!.row, -1), addTo([...whole], path)),
  );
  return [path, ...withOtherSteps];
}

const ROUNDING = 1e-6;

const covers = (row: Row, other: Row): boolean =>
  row.every((value, i) => value >= other[i] * (1 - ROUNDING) - ROUNDING);

export class Formula {
  /** The call takes the longest of these. */
  private readonly rows: Row[] = [];

  /** `network` gives the routes, and must have no regimes. */
  constructor({ algorithm, problem, costs, perRound }: ResolvedCall, network: Network) {
    const rounds = Math.max(1, longestCount(problem.counts) / perRound);
    const all = rowsOf(algorithm, roundOf(problem, 0, perRound), network, costs.startsIn(Math.ceil(rounds)), rounds);
    for (const row of all.sort((a, b) => sum(b) - sum(a)))
      if (!this.rows.some((kept) => covers(kept, row))) this.rows.push(row);
  }

  /** Whether a parameter has any effect on the time. */
  uses(index: number): boolean {
    return index === CALL_INDEX || this.rows.some((row) => row[index] > ROUNDING);
  }

  timeUs(parameters: FitParameters): number {
    let longestUs = 0;
    for (const row of this.rows) {
      let us = 0;
      for (let i = 1; i < PARAMETER_COUNT; i++) us += row[i] * parameters[i];
      longestUs = Math.max(longestUs, us);
    }
    return parameters[CALL_INDEX] + longestUs;
  }
}
