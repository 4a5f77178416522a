// The calls of one collective, size and group are one kind, however the workload spreads them over its ops. Advice weighs
// each kind by the time that it takes a rank, and judges it beside the calls that the simulated step had it run with.
import { firstIndex, getOrInsert, groupBy, sum } from '@hccl/base';
import type { NetworkLink } from '@hccl/fabric';
import type { ClusterModel } from '@hccl/planner';
import { callKeyOf } from '../calls.js';
import type { PlacedCall } from '../simulation/call-shapes.js';
import type { OpCalls } from '../simulation/call-table.js';
import { crowdingOf, type LinkUser, settleShares } from '../simulation/sharing.js';
import type { SimulatedStep } from '../simulation/step.js';
import { type CollectiveOp, isSend, labelOf } from '../workload.js';

/** As the rank that spends longest in such calls makes them. */
export interface Kind {
  op: CollectiveOp;
  rank: number;
  /** That rank's call, and the ops in which it makes it. */
  call: PlacedCall;
  ops: OpCalls[];
  count: number;
  /** What those take, each by itself. */
  ms: number;
}

function kindOf(alike: OpCalls[]): Kind {
  const byRank = new Map<number, Kind>();
  for (const each of alike) {
    for (const call of each.calls) {
      for (const rank of call.ranks) {
        const kind = getOrInsert(byRank, rank, () => ({
          op: each.op as CollectiveOp,
          rank,
          call,
          ops: [],
          count: 0,
          ms: 0,
        }));
        kind.ops.push(each);
        kind.count += each.count;
        kind.ms += each.count * call.shape.aloneMs();
      }
    }
  }
  return heaviestOf([...byRank.values()].sort((a, b) => a.rank - b.rank));
}

/** Those that run an algorithm, and take any time. */
export function kindsOf({ table }: SimulatedStep): Kind[] {
  const collectives = table.distinct.filter(({ op, calls }) => !isSend(op) && calls[0].shape.collective);
  const keyOf = ({ op }: OpCalls): string => callKeyOf({ ...(op as CollectiveOp), group: labelOf(op) });
  return groupBy(collectives, keyOf)
    .map(kindOf)
    .filter(({ ms }) => ms > 0);
}

export const heaviestOf = (kinds: Kind[]): Kind => kinds.reduce((most, kind) => (kind.ms > most.ms ? kind : most));

export const totalMsOf = (kinds: Kind[]): number => sum(kinds.map(({ ms }) => ms));

/** The calls that all their ranks had begun at a time, and that had not ended. */
function callsUnderWay(step: SimulatedStep, time: number): Set<PlacedCall> {
  const begun = new Map<PlacedCall, number>();
  for (const lane of step.ranks.flatMap(({ lanes }) => [...lanes.values()])) {
    const place = firstIndex(lane.ends, (end) => end > time);
    const { calls, byRank } = step.table.byOp[lane.ops[place]] ?? {};
    if (!calls || lane.starts[place] > time) continue;
    for (const { call } of byRank!.get(lane.rank)!) begun.set(calls[call], (begun.get(calls[call]) ?? 0) + 1);
  }
  return new Set([...begun].filter(([{ ranks }, count]) => count >= ranks.length).map(([call]) => call));
}

/** The kind's communicator, on links that are as busy as its middle call found them half way through. */
export function modelDuring({ rank, call, ops }: Kind, step: SimulatedStep): ClusterModel {
  const { byOp, setting } = step.table;
  const spans = step.spansOf(rank).filter(({ index }) => ops.includes(byOp[index]!));
  const middle = spans[Math.floor(spans.length / 2)];
  const { calls, byRank } = byOp[middle.index]!;
  const others = callsUnderWay(step, (step.gatheredAt(middle) + middle.endMs) / 2);
  others.delete(calls[byRank.get(rank)![0].call]);
  const sharers = [call, ...others].map((each) => ({ call: each, boundMs: each.shape.aloneMs() }));
  const users = new Map<NetworkLink, LinkUser[]>();
  for (const sharer of sharers)
    for (const load of sharer.call.loads) getOrInsert(users, load.link, () => []).push({ sharer, load });
  const usersOf = (link: NetworkLink): LinkUser[] => users.get(link)!;
  settleShares(sharers, usersOf);
  return setting.model.on(call.shape.collective!.problem.topology).crowded(crowdingOf(sharers[0], usersOf).crowding);
}
