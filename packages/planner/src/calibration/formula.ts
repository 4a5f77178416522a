// A fit tries hundreds of thousands of predictions, which no simulator could make. So each call is first reduced to a
// closed formula in the constants, by the reasoning of port-times.ts: the busiest link, plus the other steps.
import { getOrInsert, sum } from '@hccl/base';
import { isUplink, LEVEL_NAMES, msPerByte, type Network, type NetworkLink } from '@hccl/fabric';
import { longestCount, loweringStyleFor, roundOf, stepsOf, type Algorithm, type Problem } from '@hccl/schedule';
import type { CallCosts } from '../call-costs.js';
import { eachUse, sampleRanks, type Use } from '../sample.js';
import { CALL_INDEX, CONSTANT_COUNT, indexOfTerm, type Constants } from './constants.js';

/** How often a time counts each constant. For `rampBytes` it holds √bytes, which then goes with √rampBytes × usPerByte. */
type Form = number[];

const blank = (): Form => new Array<number>(CONSTANT_COUNT).fill(0);

function addTo(total: Form, form: Form, times: number = 1): Form {
  form.forEach((value, i) => (total[i] += times * value));
  return total;
}

interface Tally {
  /** Of all that passes the link. */
  whole: Form;
  /** By step, of its first chunks, and how far out the outermost level of those is. */
  firsts: Map<number, { form: Form; rank: number }>;
}

/** The forms of one round, whose startup costs count `starts` times and whose bytes `rounds` times. */
function formsOf(algorithm: Algorithm, round: Problem, network: Network, starts: number, rounds: number): Form[] {
  const { chunkBytes } = loweringStyleFor(network);
  const tallies = new Map<NetworkLink, Tally>();
  const add = ({ step, route, hop, bytes, weight, paysStep, paysPeer, isFenced }: Use): void => {
    const { level } = route;
    const tally = getOrInsert(tallies, hop.link, () => ({ whole: blank(), firsts: new Map() }));
    const first = getOrInsert(tally.firsts, step, () => ({ form: blank(), rank: 0 }));
    const slowness = (weight * hop.msPerByte) / msPerByte(network.fabric[level]!.bandwidthGBps);
    const count = (form: Form, share: number): void => {
      if (paysStep) form[indexOfTerm(level, 'stepUs')] += starts;
      if (paysPeer) form[indexOfTerm(level, 'peerUs')] += starts;
      form[indexOfTerm(level, 'usPerByte')] += rounds * slowness * share * bytes;
      if (!isUplink(hop)) form[indexOfTerm(level, 'rampBytes')] += starts * slowness * share * Math.sqrt(bytes);
    };
    count(tally.whole, 1);
    count(first.form, isFenced ? 1 : Math.min(1, chunkBytes / bytes));
    // Which first chunks take longest depends on the constants. It is taken to be those that an outer level sends.
    if (paysPeer) first.rank = Math.max(first.rank, 1 + LEVEL_NAMES.indexOf(level));
  };
  for (const entry of sampleRanks(round, network))
    eachUse(round, network, entry, stepsOf(algorithm, round, entry[0]), add);

  const slowest = new Map<number, { form: Form; rank: number }>();
  for (const { firsts } of tallies.values())
    for (const [step, first] of firsts) if (first.rank > (slowest.get(step)?.rank ?? -1)) slowest.set(step, first);
  const path = [...slowest.values()].reduce((total, { form }) => addTo(total, form), blank());
  const withOtherSteps = ({ whole, firsts }: Tally): Form =>
    [...firsts.keys()].reduce((total, step) => addTo(total, slowest.get(step)!.form, -1), addTo([...whole], path));
  return [path, ...[...tallies.values()].map(withOtherSteps)];
}

const ROUNDING = 1e-6;
const covers = (form: Form, other: Form): boolean =>
  form.every((value, i) => value >= other[i] * (1 - ROUNDING) - ROUNDING);

export class Formula {
  /** The call takes the longest of these. */
  private readonly forms: Form[] = [];

  /** `network` gives the routes, and must have no regimes. */
  constructor(algorithm: Algorithm, problem: Problem, network: Network, costs: CallCosts, perRound: number) {
    const rounds = Math.max(1, longestCount(problem.counts) / perRound);
    const all = formsOf(algorithm, roundOf(problem, 0, perRound), network, costs.startsIn(Math.ceil(rounds)), rounds);
    for (const form of all.sort((a, b) => sum(b) - sum(a)))
      if (!this.forms.some((kept) => covers(kept, form))) this.forms.push(form);
  }

  /** Whether the constant has any effect on it. */
  uses(index: number): boolean {
    return index === CALL_INDEX || this.forms.some((form) => form[index] > ROUNDING);
  }

  /** `prices` come from `pricesOf`. */
  timeUs(prices: readonly number[]): number {
    let longestUs = 0;
    for (const form of this.forms) {
      let us = 0;
      for (let i = 1; i < CONSTANT_COUNT; i++) us += form[i] * prices[i];
      longestUs = Math.max(longestUs, us);
    }
    return prices[CALL_INDEX] + longestUs;
  }
}

/** What one of each count in a form costs. */
export function pricesOf(constants: Constants): number[] {
  const prices = [...constants];
  for (const level of LEVEL_NAMES) {
    const ramp = indexOfTerm(level, 'rampBytes');
    prices[ramp] = Math.sqrt(constants[ramp]) * constants[indexOfTerm(level, 'usPerByte')];
  }
  return prices;
}
