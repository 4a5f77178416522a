// Every frame carries its call's digest. So no rank can finish a call that another has not made, or has made
// differently, once it has heard from all, at first or second hand. Where the data does not see to that, signals do.
import { type Problem, traitsOf } from './collectives.js';
import { type Plan, PlanBuilder, type Task } from './plan.js';
import { wrap } from './team.js';

const signal = (builder: PlanBuilder, kind: 'send' | 'recv', peer: number): Task =>
  builder.withPeer(builder.add(kind, -1, 0), peer);

/** Every rank hears from every other, in ⌈log₂ size⌉ hops. */
function disseminate(builder: PlanBuilder, rank: number, size: number): void {
  const heard: Task[] = [];
  for (let distance = 1; distance < size; distance *= 2) {
    const send = signal(builder, 'send', wrap(rank + distance, size));
    for (const earlier of heard) builder.order(earlier, send);
    heard.push(signal(builder, 'recv', wrap(rank - distance, size)));
  }
}

/** The root hears from every rank, up a binomial tree. Gives a task that waits for all that this rank hears. */
function report(builder: PlanBuilder, rank: number, size: number, root: number): Task {
  const first = builder.tasks.length;
  const place = wrap(rank - root, size);
  const height = place === 0 ? size : place & -place;
  for (let distance = 1; distance < height && place + distance < size; distance *= 2)
    signal(builder, 'recv', wrap(rank + distance, size));
  const heard = builder.join(first, -1);
  if (place > 0) builder.order(heard, signal(builder, 'send', wrap(rank - height, size)));
  return heard;
}

/** Adds the signals that a call needs. Gives a task that this rank's data must wait for, if there is one. */
export function addAgreement(builder: PlanBuilder, problem: Problem, rank: number, paced: boolean): Task | undefined {
  const { collective, counts, root } = problem;
  const size = problem.topology.length;
  const everyBlockMoves = typeof counts === 'number' && counts > 0;
  if (everyBlockMoves && !traitsOf(collective).rooted) return undefined;
  // If the root sends only once it has heard from all, its data tells the rest, for one signal a rank. That delays the
  // data, so it suits only an unpaced fabric, where frames are the cost.
  if (everyBlockMoves && !paced && size > 2 && ['broadcast', 'scatter'].includes(collective)) {
    const heard = report(builder, rank, size, root);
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
