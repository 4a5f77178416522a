// The prefix reduction over ranks. Each rank gets the prefix of those before it, adds its own, and passes that on. The
// chunks follow each other down this chain, and every sum is in rank order.
import { range } from '@hccl/base';
import { type Place, Plan } from './plan.js';
import { disseminate } from './signals.js';

export interface Scan {
  rank: number;
  size: number;
  /** Whether a rank's result leaves out its own input. */
  isExclusive: boolean;
}

const SEND_REGION = 1;
const RECV_REGION = 2;

/** Adds what puts one chunk of the result in place. Gives where the prefix up to this rank is made, if it is. */
function addPrefix(
  plan: Plan,
  { rank, size, isExclusive }: Scan,
  offset: number,
  bytes: number,
  totalBytes: number,
): { task: number; place: Place } | undefined {
  const input: Place = { region: SEND_REGION, offset };
  const output: Place = { region: RECV_REGION, offset };
  const receive = (kind: 'recv' | 'reduce', to: Place): number =>
    plan.withPeer(plan.add(kind, rank - 1, bytes, input, to), rank - 1, totalBytes, kind === 'reduce');
  if (rank === 0) {
    if (!isExclusive) plan.add('copy', 0, bytes, input, output);
    return undefined;
  }
  if (!isExclusive) return { task: receive('reduce', output), place: output };
  if (rank === size - 1) return { task: receive('recv', output), place: output };
  // In place, the result may overwrite the input only once that has been used.
  const [earlier, place] = [plan.scratch(bytes), plan.scratch(bytes)];
  const received = receive('recv', earlier);
  const task = plan.addFold(rank, bytes, [earlier, input], place);
  plan.order(received, task);
  plan.order(task, plan.add('copy', rank, bytes, earlier, output));
  return { task, place };
}

export function scanPlan(scan: Scan, totalBytes: number, chunkBytes: number): Plan {
  const { rank, size } = scan;
  const plan = new Plan();
  disseminate(plan, rank, size);
  for (let offset = 0; offset < totalBytes; offset += chunkBytes) {
    const bytes = Math.min(chunkBytes, totalBytes - offset);
    const prefix = addPrefix(plan, scan, offset, bytes, totalBytes);
    if (rank === size - 1) continue;
    const send = plan.add('send', rank, bytes, prefix?.place ?? { region: SEND_REGION, offset });
    plan.order(prefix?.task, plan.withPeer(send, rank + 1, totalBytes));
  }
  return plan;
}

/** Each rank gets the input of every rank before it, and folds them all at once, so that a sum can be of a wider type. */
export function foldedScanPlan({ rank, size, isExclusive }: Scan, totalBytes: number, chunkBytes: number): Plan {
  const plan = new Plan();
  disseminate(plan, rank, size);
  for (let offset = 0; offset < totalBytes; offset += chunkBytes) {
    const bytes = Math.min(chunkBytes, totalBytes - offset);
    const input: Place = { region: SEND_REGION, offset };
    const peers = range(size).filter((peer) => peer !== rank);
    const earlier = range(rank).map(() => plan.scratch(bytes));
    const transfers = peers.map((peer) =>
      plan.withPeer(plan.add(peer > rank ? 'send' : 'recv', 0, bytes, input, earlier[peer]), peer, totalBytes),
    );
    const sources = isExclusive ? earlier : [...earlier, input];
    if (sources.length === 0) continue;
    const fold = plan.addFold(0, bytes, sources, { region: RECV_REGION, offset });
    // In place, the result may overwrite the input only once that has been sent.
    for (const transfer of transfers) plan.order(transfer, fold);
  }
  return plan;
}
