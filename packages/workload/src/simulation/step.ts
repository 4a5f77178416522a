// Simulates a workload, and gives access to what each rank did when.
import { largest, range } from '@hccl/base';
import { SimulatedClock } from '@hccl/planner';
import { isCompute, type WorkloadOp } from '../workload.js';
import { ByCalls } from './by-calls.js';
import { byChunks } from './by-chunks.js';
import type { CallTable } from './call-table.js';
import { execute, type Lane, placeIn, type RankRun } from './execution.js';

/** `chunks` is exact. `calls` takes each call as one flow, and so its cost does not grow with the bytes. */
export type Method = 'chunks' | 'calls';

/** An exact simulation of this many chunks takes a few seconds. */
const MAX_EXACT_CHUNKS = 600_000;

/** One rank's part in one op. */
export interface PartSpan {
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
  readonly ms: number;

  constructor(
    readonly table: CallTable,
    method: Method,
  ) {
    const clock = new SimulatedClock();
    // Links that are not paced have only an estimate for each call.
    this.method = table.setting.model.network.paced ? method : 'calls';
    this.ranks = execute(table, clock, this.method === 'chunks' ? byChunks(clock) : new ByCalls(clock));
    this.ms = largest(this.ranks.map(({ endMs }) => endMs));
  }

  /** Stream by stream, without the computes that take no time. */
  spansOf(rank: number): PartSpan[] {
    return [...this.ranks[rank].lanes.values()]
      .flatMap((lane) => range(lane.ops.length).map((place) => this.spanAt(lane, place)))
      .filter(({ op, startMs, endMs }) => !isCompute(op) || endMs > startMs);
  }

  spanAt({ rank, stream, ops, starts, ends }: Lane, place: number): PartSpan {
    const index = ops[place];
    return { rank, index, op: this.table.workload.ops[index], stream, startMs: starts[place], endMs: ends[place] };
  }

  /** When each of the ranks that a call was made with was ready for it. */
  arrivalsAt({ rank, index, stream }: PartSpan): { rank: number; ms: number }[] {
    const { calls, byRank } = this.table.byOp[index]!;
    const peers = byRank.get(rank)!.flatMap(({ call }) => calls[call].ranks);
    const lanes = peers.map((peer) => this.ranks[peer].lanes.get(stream)!);
    return lanes.map((lane) => ({ rank: lane.rank, ms: lane.starts[placeIn(lane, index)] }));
  }

  gatheredAt(span: PartSpan): number {
    return largest(this.arrivalsAt(span).map(({ ms }) => ms));
  }
}
