// Some calls have local work to do on each wave before and after its transfers. That work is added to a finished plan,
// and changes no chunk, so ranks may differ in it.
import { NO_EDGE, type Place, Plan, type Task } from './plan.js';

/** The buffers of one round. The regions of the `inputs` begin at 1, and those of the `outputs` follow. */
export interface Blocks {
  inputs: readonly number[];
  outputs: readonly number[];
  elementBytes: number;
}

export interface Wrapping {
  /** Each adds tasks to the new plan. The wave waits for those before it, and those after it wait for the wave. */
  before(wave: number): void;
  after(wave: number): void;
  /** Where the old plan's tasks find a place in the new one. */
  moved(place: Place): Place;
}

function copyTask(plan: Plan, old: Plan, task: Task, moved: Wrapping['moved']): number {
  const { kind, step, bytes, sources, divisor, traffic } = task;
  const [from, to] = [moved(task.from), moved(task.to)];
  if (sources) return plan.addFold(step, bytes, sources.map(moved), to);
  if (divisor !== undefined) return plan.addDivision(bytes, from, to, divisor);
  const copy = plan.add(kind, step, bytes, from, to);
  if (traffic < 0) return copy;
  const { peer } = (kind === 'send' ? old.sends : old.receives)[traffic];
  return plan.withPeer(copy, peer, task.transferBytes, task.peerFirst);
}

/** Gives a new plan, which `wrappingOf` is given while it is still empty. */
export function wrapped(old: Plan, wrappingOf: (plan: Plan) => Wrapping): Plan {
  const plan = new Plan();
  plan.waves = old.waves;
  plan.scratchBytes = old.scratchBytes;
  const { before, after, moved } = wrappingOf(plan);
  const copies: number[] = [];
  old.waveStarts.forEach((start, wave) => {
    const first = (plan.waveStarts[wave] = plan.size);
    before(wave);
    const opening = plan.size > first ? plan.addJoin(first, 0) : undefined;
    for (let task = start; task < (old.waveStarts[wave + 1] ?? old.size); task++) {
      copies[task] = copyTask(plan, old, old.taskAt(task), moved);
      plan.order(opening, copies[task]);
    }
    const closing = plan.addJoin(first, 0);
    after(wave);
    for (let task = closing + 1; task < plan.size; task++) plan.order(closing, task);
  });
  copies.forEach((copy, task) => {
    for (let edge = old.firstEdgeOf(task); edge !== NO_EDGE; edge = old.edgeAfter(edge))
      plan.order(copy, copies[old.waiterAt(edge)]);
  });
  return plan;
}
