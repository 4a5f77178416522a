// Every frame carries the digest of its call's signature, so a rank that has heard from all others, at first or second
// hand, knows that they made the same call. In a broadcast, a rank could finish without hearing from the others, and
// miss a mismatch. So such calls also exchange empty frames, which are called signals.
import { type Problem, traitsOf } from './collectives.js';
import type { LoweringStyle } from './lowering-style.js';
import { Plan, SIGNAL_STEP } from './plan.js';
import { wrap } from './team.js';

const signal = (plan: Plan, kind: 'send' | 'recv', peer: number): number =>
  plan.withPeer(plan.add(kind, SIGNAL_STEP, 0), peer, 0);

/** Every rank hears from every other, in ⌈log₂ size⌉ hops. */
export function disseminate(plan: Plan, rank: number, size: number): void {
  const heard: number[] = [];
  for (let distance = 1; distance < size; distance *= 2) {
    const send = signal(plan, 'send', wrap(rank + distance, size));
    for (const earlier of heard) plan.order(earlier, send);
    heard.push(signal(plan, 'recv', wrap(rank - distance, size)));
  }
}

/** The root hears from every rank, up a binomial tree. Gives a task that waits for all that this rank hears. */
function reportToRoot(plan: Plan, rank: number, size: number, root: number): number {
  const first = plan.size;
  const place = wrap(rank - root, size);
  const lowestBit = place & -place;
  const span = place === 0 ? size : lowestBit;
  for (let distance = 1; distance < span && place + distance < size; distance *= 2)
    signal(plan, 'recv', wrap(rank + distance, size));
  const heard = plan.addJoin(first, SIGNAL_STEP);
  if (place > 0) plan.order(heard, signal(plan, 'send', wrap(rank - span, size)));
  return heard;
}

/** Adds the signals that a call needs. Gives a task that this rank's data must wait for, if there is one. */
export function addSignals(plan: Plan, problem: Problem, rank: number, style: LoweringStyle): number | undefined {
  const { collective, counts, root } = problem;
  const size = problem.topology.length;
  const everyBlockMoves = typeof counts === 'number' && counts > 0;
  if (everyBlockMoves && !traitsOf(collective).rooted) return undefined;
  // If the root sends only once it has heard from all, its data tells the rest, for one signal a rank.
  const spreadsFromRoot = collective === 'broadcast' || collective === 'scatter';
  if (everyBlockMoves && spreadsFromRoot && style.rootHearsFirst && size > 2) {
    const heard = reportToRoot(plan, rank, size, root);
    return rank === root ? heard : undefined;
  }
  disseminate(plan, rank, size);
  return undefined;
}

export function barrierPlan(rank: number, size: number): Plan {
  const plan = new Plan();
  disseminate(plan, rank, size);
  return plan;
}
