// Takes every rank through its streams on simulated time. How long a call takes is left to a `CallModel`.
import { firstIndex, getOrInsert, groupBy, range } from '@hccl/base';
import type { SimulatedClock } from '@hccl/planner';
import { computeUsOf, isCompute, participantsIn, streamOfOp, type Workload, type WorkloadOp } from '../workload.js';
import type { PlacedCall } from './call-shapes.js';
import type { CallTable } from './call-table.js';

/** One call that is under way. Each of its ranks joins it once, by its position, when it is ready. */
export type JoinCall = (position: number) => void;

export interface CallModel {
  /** `onDone` must be called for each position, at the time at which that rank is done. */
  open(call: PlacedCall, onDone: (position: number) => void): JoinCall;
}

/** One stream of one rank: the indexes of its ops, and when each began and ended. */
export interface Lane {
  rank: number;
  stream: string;
  ops: Int32Array;
  starts: Float64Array;
  ends: Float64Array;
  /** How many of its ops are done. */
  done: number;
}

export interface RankRun {
  lanes: Map<string, Lane>;
  computeMs: number;
  endMs: number;
}

interface RankState extends RankRun {
  /** When it has done all the compute that it has begun. */
  freeAt: number;
  /** The lanes whose next op waits for another lane. */
  blocked: Lane[];
}

/** The calls of one op, while some rank is in them. */
interface OpenOp {
  joins: JoinCall[];
  /** For each rank that has joined, how many of the calls it has left. */
  left: Map<number, number>;
  ranksDone: number;
}

/** The place of an op in a lane, or -1 if that rank has no part in it. */
export function placeIn(lane: Lane | undefined, op: number): number {
  const place = lane ? firstIndex(lane.ops, (each) => each >= op) : -1;
  return lane?.ops[place] === op ? place : -1;
}

function lanesOf(workload: Workload): Map<string, Lane>[] {
  const participantsOf = participantsIn(workload);
  const byRank = range(workload.ranks).map(() => new Map<string, Lane>());
  for (const indexes of groupBy(range(workload.ops.length), (index) => streamOfOp(workload.ops[index]))) {
    const stream = streamOfOp(workload.ops[indexes[0]]);
    const own: number[][] = [];
    for (const index of indexes) for (const rank of participantsOf(workload.ops[index])) (own[rank] ??= []).push(index);
    own.forEach((ops, rank) => {
      const times = (): Float64Array => new Float64Array(ops.length);
      byRank[rank].set(stream, { rank, stream, ops: Int32Array.from(ops), starts: times(), ends: times(), done: 0 });
    });
  }
  return byRank;
}

class Execution {
  readonly ranks: RankState[];
  private readonly ops: WorkloadOp[];
  /** By op, the indexes of those that it is after. */
  private readonly needs: number[][];
  private readonly open = new Map<number, OpenOp>();

  constructor(
    private readonly table: CallTable,
    private readonly clock: SimulatedClock,
    private readonly model: CallModel,
  ) {
    const { ops } = table.workload;
    const indexes = new Map<string, number>();
    this.ops = ops;
    // An id may recur, and then means the latest earlier op that has it.
    this.needs = ops.map(({ id, after = [] }, index) => {
      const needs = after.map((each) => indexes.get(each)!);
      if (id !== undefined) indexes.set(id, index);
      return needs;
    });
    this.ranks = lanesOf(table.workload).map((lanes) => ({
      lanes,
      computeMs: 0,
      endMs: 0,
      freeAt: 0,
      blocked: [...lanes.values()],
    }));
  }

  /** Begins the ops that have become ready on a rank, in the workload's order. */
  advance(rank: RankState): void {
    const lanes = rank.blocked;
    if (lanes.length > 1) lanes.sort((a, b) => a.ops[a.done] - b.ops[b.done]);
    rank.blocked = [];
    for (const lane of lanes) {
      if (this.needs[lane.ops[lane.done]].every((op) => this.isDone(rank, op))) this.begin(rank, lane);
      else rank.blocked.push(lane);
    }
  }

  private isDone({ lanes }: RankState, op: number): boolean {
    const lane = lanes.get(streamOfOp(this.ops[op]));
    return !lane || placeIn(lane, op) < lane.done;
  }

  private begin(rank: RankState, lane: Lane): void {
    const { clock } = this;
    const index = lane.ops[lane.done];
    const op = this.ops[index];
    lane.starts[lane.done] = clock.now;
    if (!isCompute(op)) return this.join(index, lane.rank);
    const ms = computeUsOf(op, lane.rank) / 1000;
    // A compute of no time only waits for its `after`, and not for the rank to be free.
    if (ms === 0) return clock.at(clock.now, () => this.finish(lane));
    lane.starts[lane.done] = Math.max(clock.now, rank.freeAt);
    rank.freeAt = lane.starts[lane.done] + ms;
    rank.computeMs += ms;
    clock.at(rank.freeAt, () => this.finish(lane));
  }

  private join(index: number, rank: number): void {
    const { calls, byRank } = this.table.byOp[index]!;
    const { joins, left } = getOrInsert(this.open, index, () => ({ joins: [], left: new Map(), ranksDone: 0 }));
    const own = byRank.get(rank)!;
    left.set(rank, own.length);
    for (const { call, position } of own) {
      joins[call] ??= this.model.open(calls[call], (each) => this.onCallDone(index, calls[call].ranks[each]));
      joins[call](position);
    }
  }

  private onCallDone(index: number, rank: number): void {
    const open = this.open.get(index)!;
    const left = open.left.get(rank)! - 1;
    open.left.set(rank, left);
    if (left > 0) return;
    if (++open.ranksDone === this.table.byOp[index]!.byRank.size) this.open.delete(index);
    this.finish(this.ranks[rank].lanes.get(streamOfOp(this.ops[index]))!);
  }

  private finish(lane: Lane): void {
    const rank = this.ranks[lane.rank];
    rank.endMs = this.clock.now;
    lane.ends[lane.done++] = this.clock.now;
    if (lane.done < lane.ops.length) rank.blocked.push(lane);
    this.advance(rank);
  }
}

/** Gives what each rank did, from a common start at 0. */
export function execute(table: CallTable, clock: SimulatedClock, model: CallModel): RankRun[] {
  const execution = new Execution(table, clock, model);
  for (const rank of execution.ranks) execution.advance(rank);
  clock.run();
  const stuck = execution.ranks.flatMap(({ lanes }) => [...lanes.values()]).find(({ ops, done }) => done < ops.length);
  if (stuck) throw new Error(`the simulation stopped with rank ${stuck.rank} in ops[${stuck.ops[stuck.done]}]`);
  return execution.ranks;
}
