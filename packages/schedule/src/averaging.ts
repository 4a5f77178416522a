// Turns a plan that sums into one that averages. Each wave is divided as it ends, while it is still in the caches.
import { NO_EDGE, type Place, Plan, type Task } from './plan.js';

/** The buffers of one round. The regions of the `inputs` begin at 1, and those of the `outputs` follow. */
export interface Blocks {
  inputs: readonly number[];
  outputs: readonly number[];
  elementBytes: number;
}

function copyTask(plan: Plan, sums: Plan, task: Task, moved: (place: Place) => Place): number {
  const { kind, step, bytes, sources, traffic } = task;
  const [from, to] = [moved(task.from), moved(task.to)];
  if (sources) return plan.addFold(step, bytes, sources.map(moved), to);
  const copy = plan.add(kind, step, bytes, from, to);
  if (traffic < 0) return copy;
  const { peer } = (kind === 'send' ? sums.sends : sums.receives)[traffic];
  return plan.withPeer(copy, peer, task.transferBytes, task.peerFirst);
}

/** With a `scale` above 1, the sums are of a copy of the input that has been divided by it, so that none overflows. */
export function averaged(sums: Plan, { inputs, outputs, elementBytes }: Blocks, terms: number, scale: number): Plan {
  const plan = new Plan();
  plan.scratchBytes = sums.scratchBytes;
  const scaled = scale === 1 ? [] : inputs.map((count) => plan.scratch(count * elementBytes));
  const moved = (place: Place): Place => {
    const copy = place.region > 0 ? scaled.at(place.region - 1) : undefined;
    return copy ? { region: copy.region, offset: copy.offset + place.offset } : place;
  };
  const divide = (wave: number, counts: readonly number[], firstRegion: number, divisor: number): void => {
    if (divisor === 1) return;
    for (const { block, start, end } of sums.waves.pickOfBlocks(wave, counts)) {
      const from = { region: firstRegion + block, offset: start * elementBytes };
      plan.addDivision((end - start) * elementBytes, from, moved(from), divisor);
    }
  };

  const copies: number[] = [];
  sums.waveStarts.forEach((start, wave) => {
    const first = plan.size;
    divide(wave, inputs, 1, scale);
    const opening = plan.size > first ? plan.addJoin(first, 0) : undefined;
    for (let task = start; task < (sums.waveStarts[wave + 1] ?? sums.size); task++) {
      copies[task] = copyTask(plan, sums, sums.taskAt(task), moved);
      plan.order(opening, copies[task]);
    }
    const closing = plan.addJoin(first, 0);
    divide(wave, outputs, 1 + inputs.length, terms / scale);
    for (let task = closing + 1; task < plan.size; task++) plan.order(closing, task);
  });
  copies.forEach((copy, task) => {
    for (let edge = sums.firstEdgeOf(task); edge !== NO_EDGE; edge = sums.edgeAfter(edge))
      plan.order(copy, copies[sums.waiterAt(edge)]);
  });
  return plan;
}
