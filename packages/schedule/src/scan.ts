// The prefix reduction over ranks. Each rank gets the prefix of those before it, adds its own, and passes that on. The
// chunks follow each other down this chain, and every sum is in rank order.
import { range } from '@hccl/base';
import { type Place, type Plan, PlanBuilder, type Task } from './plan.js';
import { disseminate } from './signals.js';

export interface Scan {
  rank: number;
  size: number;
  /** Whether a rank's result leaves out its own input. */
  isExclusive: boolean;
}

const SEND_REGION = 1;
const RECV_REGION = 2;

/** Adds what puts one chunk of the result in place. Gives the task that makes the prefix up to this rank, if any does. */
function addPrefix(
  builder: PlanBuilder,
  { rank, size, isExclusive }: Scan,
  offset: number,
  bytes: number,
  totalBytes: number,
): Task | undefined {
  const input: Place = { region: SEND_REGION, offset };
  const output: Place = { region: RECV_REGION, offset };
  const receive = (kind: 'recv' | 'reduce', to: Place): Task =>
    builder.withPeer(builder.add(kind, rank - 1, bytes, input, to), rank - 1, totalBytes);
  if (rank === 0) {
    if (!isExclusive) builder.add('copy', 0, bytes, input, output);
    return undefined;
  }
  if (!isExclusive) return Object.assign(receive('reduce', output), { peerFirst: true });
  if (rank === size - 1) return receive('recv', output);
  // In place, the result may overwrite the input only once that has been used.
  const received = receive('recv', builder.scratch(bytes));
  const folded = builder.add('fold', rank, bytes, input, builder.scratch(bytes));
  folded.sources = [received.to, input];
  builder.order(received, folded);
  builder.order(folded, builder.add('copy', rank, bytes, received.to, output));
  return folded;
}

export function scanPlan(scan: Scan, totalBytes: number, chunkBytes: number): Plan {
  const { rank, size } = scan;
  const builder = new PlanBuilder();
  disseminate(builder, rank, size);
  for (let offset = 0; offset < totalBytes; offset += chunkBytes) {
    const bytes = Math.min(chunkBytes, totalBytes - offset);
    const prefix = addPrefix(builder, scan, offset, bytes, totalBytes);
    if (rank === size - 1) continue;
    const send = builder.add('send', rank, bytes, prefix?.to ?? { region: SEND_REGION, offset });
    builder.order(prefix, builder.withPeer(send, rank + 1, totalBytes));
  }
  return builder.finish();
}

/** Each rank gets the input of every rank before it, and folds them all at once, so that a sum can be of a wider type. */
export function foldedScanPlan({ rank, size, isExclusive }: Scan, totalBytes: number, chunkBytes: number): Plan {
  const builder = new PlanBuilder();
  disseminate(builder, rank, size);
  for (let offset = 0; offset < totalBytes; offset += chunkBytes) {
    const bytes = Math.min(chunkBytes, totalBytes - offset);
    const input: Place = { region: SEND_REGION, offset };
    const peers = range(size).filter((peer) => peer !== rank);
    const transfers = peers.map((peer) => {
      const task =
        peer > rank
          ? builder.add('send', 0, bytes, input)
          : builder.add('recv', 0, bytes, input, builder.scratch(bytes));
      return builder.withPeer(task, peer, totalBytes);
    });
    const sources = [...transfers.slice(0, rank).map(({ to }) => to), ...(isExclusive ? [] : [input])];
    if (sources.length === 0) continue;
    const fold = builder.add('fold', 0, bytes, input, { region: RECV_REGION, offset });
    fold.sources = sources;
    // In place, the result may overwrite the input only once that has been sent.
    for (const transfer of transfers) builder.order(transfer, fold);
  }
  return builder.finish();
}
