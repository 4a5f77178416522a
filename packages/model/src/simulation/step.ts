// Simulates a workload, and gives access to what each rank did when.
import { largest } from '@hccl/base';
import { SimulatedClock } from '@hccl/planner';
import { type WorkloadOp } from '@hccl/workload';
import { ByCalls } from './by-calls.js';
import { byChunks } from './by-chunks.js';
import type { CallTable } from './call-table.js';
import { Execution, type Lane, type PreparedOp, type RankRun } from './execution.js';
import { folded, type FoldedStep, unfolded } from './folding.js';

/** `chunks` is exact. `calls` takes each call as one flow, and so its cost does not grow with the bytes. */
export type Method = 'chunks' | 'calls';

/** An exact simulation of this many chunks takes a few seconds. */
const MAX_EXACT_CHUNKS = 600_000;

/** One rank's part in one op. */
export interface PartSpan {
  /** The first of its symmetry class. */
  rank: number;
  index: number;
  op: WorkloadOp;
  stream: string;
  startMs: number;
  endMs: number;
}

/** One method for all, so that their times can be compared. */
export const methodFor = (tables: readonly CallTable[]): Method =>
  tables.every(({ chunks }) => chunks <= MAX_EXACT_CHUNKS) ? 'chunks' : 'calls';

export class SimulatedStep {
  readonly method: Method;
  readonly ranks: RankRun[];
  readonly ops: PreparedOp[];
  readonly folding: FoldedStep;
  readonly ms: number;

  constructor(
    readonly table: CallTable,
    method: Method,
  ) {
    const clock = new SimulatedClock();
    // Links that are not paced have only an estimate for each call.
    this.method = table.setting.model.network.paced ? method : 'calls';
    const isExact = this.method === 'chunks';
    this.folding = isExact ? unfolded(table) : folded(table);
    const execution = new Execution(table, this.folding, clock, isExact ? byChunks(clock) : new ByCalls(clock));
    execution.run();
    this.ranks = execution.ranks;
    this.ops = execution.ops;
    this.ms = largest(this.ranks.map(({ endMs }) => endMs));
  }

  /** Stream by stream, without the computes that take no time. */
  spansOf(rank: number, isWanted: (op: PreparedOp) => boolean = () => true): PartSpan[] {
    const spans: PartSpan[] = [];
    for (const lane of this.ranks[rank].lanes.values()) {
      lane.ops.forEach((index, place) => {
        const op = this.ops[index];
        if (isWanted(op) && (op.placement || lane.ends[place] > lane.starts[place]))
          spans.push(this.spanAt(lane, place));
      });
    }
    return spans;
  }

  spanAt({ rank, stream, ops, starts, ends }: Lane, place: number): PartSpan {
    const index = ops[place];
    return { rank, index, op: this.table.workload.ops[index], stream, startMs: starts[place], endMs: ends[place] };
  }

  /** When each of the ranks that a call was made with was ready for it. */
  arrivalsAt({ rank, index }: PartSpan): { rank: number; ms: number }[] {
    const { lanes, placement } = this.ops[index];
    const arrivals = [];
    for (const { call } of placement!.byRank.get(rank)!) {
      for (const peer of placement!.calls[call].ranks) {
        const lane = lanes.get(peer)!;
        arrivals.push({ rank: peer, ms: lane.starts[lane.placeOf(index)] });
      }
    }
    return arrivals;
  }

  gatheredAt(span: PartSpan): number {
    return largest(this.arrivalsAt(span).map(({ ms }) => ms));
  }
}
