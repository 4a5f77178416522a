// Plans in which each block goes straight to its peer.
import { Plan, SIGNAL_STEP } from './plan.js';

/** One side of a point-to-point transfer. An empty one still sends a signal. */
export function pointToPointPlan(kind: 'send' | 'recv', peer: number, bytes: number, chunkBytes: number): Plan {
  const plan = new Plan();
  for (let offset = 0; offset < bytes || offset === 0; offset += chunkBytes) {
    const place = { region: 1, offset };
    const step = bytes > 0 ? 0 : SIGNAL_STEP;
    plan.withPeer(plan.add(kind, step, Math.min(chunkBytes, bytes - offset), place, place), peer, bytes);
  }
  return plan;
}

/** Both lists have the bytes for each rank. */
export function directPlan(sent: readonly number[], received: readonly number[], chunkBytes: number): Plan {
  const plan = new Plan();
  [...sent, ...received].forEach((bytes, block) => {
    const kind = block < sent.length ? 'send' : 'recv';
    for (let offset = 0; offset < bytes; offset += chunkBytes) {
      const place = { region: 1 + block, offset };
      plan.withPeer(plan.add(kind, 0, Math.min(chunkBytes, bytes - offset), place, place), block % sent.length, bytes);
    }
  });
  return plan;
}
