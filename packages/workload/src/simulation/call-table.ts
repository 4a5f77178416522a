// The calls of a workload on one network: which algorithm each runs, what it loads, and how it is timed.
import type { Source } from '@hccl/files';
import { getOrInsert, HcclError, range, sum } from '@hccl/base';
import { algorithmNameOf } from '../asked.js';
import { callKeyOf, dataOfOp, problemOfOp } from '../calls.js';
import { isCompute, isSend, listsOf, type CollectiveOp, type SendOp, type Workload } from '../workload.js';
import { barrierShape, CollectiveShape, sendCall, type PlacedCall, type ReplaySetting } from './call-shapes.js';
import { CallTimer } from './call-timer.js';

/** The calls of all ops that are alike. */
export interface OpCalls {
  op: CollectiveOp | SendOp;
  /** How many ops those are. */
  count: number;
  calls: PlacedCall[];
  /** For each rank, its calls and its position in each. */
  byRank: Map<number, { call: number; position: number }[]>;
}

/** The size that one rank's call counts for. In an allToAllV, that is what a rank sends on average. */
export function bytesOfCall(op: CollectiveOp | SendOp, { shape }: PlacedCall): number {
  if (op.bytes !== undefined || !shape.collective) return op.bytes ?? 0;
  const { counts, topology, collective } = shape.collective.problem;
  return sum(counts as number[]) / (collective === 'allToAllV' ? topology.length : 1);
}

export class CallTable {
  /** By op; undefined for a compute. */
  readonly byOp: (OpCalls | undefined)[];
  private readonly byKey = new Map<string, OpCalls>();
  private readonly timers = new Map<string, CallTimer>();

  constructor(
    readonly source: Source,
    readonly workload: Workload,
    readonly setting: ReplaySetting,
  ) {
    this.byOp = workload.ops.map((op, index) => {
      if (isCompute(op)) return undefined;
      const calls = getOrInsert(this.byKey, callKeyOf(op), () => this.callsOf(op, index));
      calls.count++;
      return calls;
    });
  }

  get distinct(): OpCalls[] {
    return [...this.byKey.values()];
  }

  /** About how many chunks the whole workload moves. */
  get chunks(): number {
    return sum(this.distinct.map(({ count, calls }) => count * sum(calls.map(({ shape }) => shape.chunks))));
  }

  private callsOf(op: CollectiveOp | SendOp, index: number): OpCalls {
    let calls: PlacedCall[];
    try {
      calls = isSend(op)
        ? op.send.map((pair) => sendCall(pair, op.bytes, this.setting.model))
        : this.collectiveCalls(op);
    } catch (error) {
      throw error instanceof HcclError ? this.source.refuse(`ops[${index}]: ${error.message}`) : error;
    }
    const byRank: OpCalls['byRank'] = new Map();
    calls.forEach(({ ranks }, call) =>
      ranks.forEach((rank, position) => getOrInsert(byRank, rank, () => []).push({ call, position })),
    );
    return { op, count: 0, calls, byRank };
  }

  private collectiveCalls(op: CollectiveOp): PlacedCall[] {
    const { model } = this.setting;
    const { network } = model;
    const shapes = new Map<CallTimer, CollectiveShape>();
    return listsOf(this.workload, op.group).map((ranks) => {
      const topology = ranks.map((rank) => network.topology[rank]);
      const members = range(ranks.length);
      if (op.collective === 'barrier')
        return { ranks, topology, members, shape: barrierShape(ranks.length, network), loads: [] };
      const timer = getOrInsert(this.timers, network.likenessOf(topology), () => new CallTimer(model.on(topology)));
      const shape = getOrInsert(shapes, timer, () => {
        const problem = problemOfOp(this.workload, op, timer.model.topology);
        const requested = algorithmNameOf(op, this.setting.algorithm, problem, model);
        return new CollectiveShape(problem, dataOfOp(op), requested, timer);
      });
      return { ranks, topology, members, shape, loads: shape.loadsOn(topology) };
    });
  }
}
