// Every frame carries the digest of its call's signature, so a rank that has heard from all others, at first or second
// hand, knows that they made the same call. In a broadcast, a rank could finish without hearing from the others, and
// miss a mismatch. So such calls also exchange empty frames, which are called signals.
import { type Problem, traitsOf } from './collectives.js';
import type { LoweringStyle } from './lowering-style.js';
import { type Plan, PlanBuilder, SIGNAL_STEP, type Task } from './plan.js';
import { wrap } from './team.js';

const signal = (builder: PlanBuilder, kind: 'send' | 'recv', peer: number): Task =>
  builder.withPeer(builder.add(kind, SIGNAL_STEP, 0), peer, 0);

/** Every rank hears from every other, in ⌈log₂ size⌉ hops. */
export function disseminate(builder: PlanBuilder, rank: number, size: number): void {
  const heard: Task[] = [];
  for (let distance = 1; distance < size; distance *= 2) {
    const send = signal(builder, 'send', wrap(rank + distance, size));
    for (const earlier of heard) builder.order(earlier, send);
    heard.push(signal(builder, 'recv', wrap(rank - distance, size)));
  }
}

/** The root hears from every rank, up a binomial tree. Gives a task that waits for all that this rank hears. */
function reportToRoot(builder: PlanBuilder, rank: number, size: number, root: number): Task {
  const first = builder.tasks.length;
  const place = wrap(rank - root, size);
  const lowestBit = place & -place;
  const span = place === 0 ? size : lowestBit;
  for (let distance = 1; distance < span && place + distance < size; distance *= 2)
    signal(builder, 'recv', wrap(rank + distance, size));
  const heard = builder.join(first, SIGNAL_STEP);
  if (place > 0) builder.order(heard, signal(builder, 'send', wrap(rank - span, size)));
  return heard;
}

/** Adds the signals that a call needs. Gives a task that this rank's data must wait for, if there is one. */
export function addSignals(
  builder: PlanBuilder,
  problem: Problem,
  rank: number,
  style: LoweringStyle,
): Task | undefined {
  const { collective, counts, root } = problem;
  const size = problem.topology.length;
  const everyBlockMoves = typeof counts === 'number' && counts > 0;
  if (everyBlockMoves && !traitsOf(collective).rooted) return undefined;
  // If the root sends only once it has heard from all, its data tells the rest, for one signal a rank.
  const spreadsFromRoot = collective === 'broadcast' || collective === 'scatter';
  if (everyBlockMoves && spreadsFromRoot && style.rootHearsFirst && size > 2) {
    const heard = reportToRoot(builder, rank, size, root);
    return rank === root ? heard : undefined;
  }
  disseminate(builder, rank, size);
  return undefined;
}

export function barrierPlan(rank: number, size: number): Plan {
  const builder = new PlanBuilder();
  disseminate(builder, rank, size);
  return builder.finish();
}
