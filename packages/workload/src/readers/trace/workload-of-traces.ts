// Makes a workload of a profiler's traces. Each trace stands for its own rank, and for those up to the next trace.
import type { Source } from '@hccl/files';
import { getOrInsert, nameRanks, plural, range } from '@hccl/base';
import { wrap } from '@hccl/schedule';
import { interleave, joinAlike } from '../../interleave.js';
import { Program, type Action, type Envelope } from '../../program.js';
import { isEagerSend } from '@hccl/planner';
import { checkRankCount, checkWorkload } from '../../workload-checks.js';
import type { CollectiveOp, WorkloadOp } from '../../workload-schema.js';
import { collectiveOp, MAIN_STREAM, pairsOf, type Workload } from '../../workload.js';
import { placeOf, type RankTrace, type TracedCall } from './rank-trace.js';
import { milestonesOf, type Stretch } from './timeline.js';

/** A traced group, together with the lists that the ranks without a trace are taken to have in its place. */
interface Family {
  group: string;
  lists: number[][];
  /** The indexes of the traces that stand for some rank in them. */
  traces: number[];
}

/** Copies of a list, each moved by some number of ranks, that hold every rank once. Undefined if there are none. */
function tilingOf(members: number[], size: number): number[][] | undefined {
  const lowest = Math.min(...members);
  const free = new Set(range(size));
  const lists: number[][] = [];
  for (const first of free) {
    const list = members.map((rank) => rank - lowest + first);
    if (!list.every((rank) => free.delete(rank))) return undefined;
    lists.push(list);
  }
  return lists.some((list) => list[0] === members[0]) ? lists : undefined;
}

class TraceReader {
  readonly groups: Workload['groups'] = new Map();
  readonly pairs: Workload['pairs'] = new Map();
  /** By rank, the index of the trace that stands for it. */
  private readonly owners: number[];
  private readonly families = new Map<string, Family>();
  /** What each action of an all-to-all says of itself. */
  private readonly rows = new Map<WorkloadOp, { trace: number; call: TracedCall; family: Family }>();

  constructor(
    private readonly source: Source,
    private readonly traces: RankTrace[],
    private readonly size: number,
  ) {
    const lastUpTo = (rank: number): number => traces.findLastIndex((trace) => trace.rank <= rank);
    this.owners = range(size).map((rank) => Math.max(0, lastUpTo(rank)));
  }

  programOf(index: number): Program {
    const trace = this.traces[index];
    const program = new Program(this.ranksOf(index));
    const launched = new Map<TracedCall, number>();
    const { milestones, last } = milestonesOf(trace);
    let awaited: number[] = [];
    const compute = ({ computeUs, hostUs }: Stretch): void => {
      if (computeUs + hostUs === 0) return;
      program.add({ computeUs, hostUs }, { after: awaited });
      awaited = [];
    };
    for (const { kind, call, ...stretch } of milestones) {
      compute(stretch);
      if (kind === 'wait') {
        awaited.push(launched.get(call)!);
        continue;
      }
      const place = placeOf(call, trace);
      const [op, envelope] =
        call.peer === undefined ? this.collectiveOf(call, index) : this.transferOf(call, index, place);
      const after = [...program.lastOn(MAIN_STREAM), ...awaited];
      launched.set(call, program.add(op, { stream: `stream ${call.stream}`, after, envelope, place }));
    }
    compute(last);
    return program;
  }

  /** The rows of an all-to-all's matrix come from all the traces. A rank without one sends as its trace does, in turn. */
  join(actions: Action<WorkloadOp>[]): WorkloadOp {
    const parts = actions.flatMap(({ op }) => this.rows.get(op) ?? []);
    if (parts.length < actions.length || parts.every(({ call }) => !call.row)) return joinAlike(this.source)(actions);
    const { group, lists } = parts[0].family;
    const [list] = lists;
    const matrix = list.map((rank, from) => {
      const { trace, call } = parts.find((part) => part.trace === this.owners[rank])!;
      const shift = from - call.members.indexOf(this.traces[trace].rank);
      return list.map((_, to) => call.row?.[wrap(to - shift, list.length)] ?? Math.round(call.bytes / list.length));
    });
    return { collective: 'allToAllV', group, matrix, dtype: parts[0].call.dtype };
  }

  private ranksOf(trace: number): number[] {
    return range(this.size).filter((rank) => this.owners[rank] === trace);
  }

  private collectiveOf(call: TracedCall, trace: number): [WorkloadOp, Envelope] {
    const family = getOrInsert(this.families, `${trace} ${call.group} ${call.members}`, () =>
      this.familyOf(call, trace),
    );
    const collective = call.kind as CollectiveOp['collective'];
    const op = collectiveOp({ collective, group: family.group, bytes: call.bytes, dtype: call.dtype, op: call.op });
    if (collective === 'allToAll') this.rows.set(op, { trace, call, family });
    return [op, { context: family.group, participants: family.traces.length }];
  }

  private familyOf({ group, members }: TracedCall, trace: number): Family {
    const { owners, traces, size, groups } = this;
    const tiling = traces.length === size ? [members] : tilingOf(members, size);
    if (!tiling)
      throw traces[trace].source.refuse(
        `the group of ${nameRanks(members)} does not say what groups the other ranks have; give a trace of every rank`,
      );
    const involved = new Set([trace]);
    const listsOfInvolved = (): number[][] => tiling.filter((list) => list.some((rank) => involved.has(owners[rank])));
    for (let known = 0; known < involved.size;) {
      known = involved.size;
      for (const rank of listsOfInvolved().flat()) involved.add(owners[rank]);
    }
    const lists = listsOfInvolved();
    // Names of process groups differ from rank to rank, so a group goes by its ranks.
    const [name = groups.has(group) ? `${group}/${groups.size}` : group] =
      [...groups].find(([, each]) => String(each[0]) === String(lists[0])) ?? [];
    groups.set(name, lists);
    return { group: name, lists, traces: [...involved] };
  }

  private transferOf({ kind, peer, bytes, dtype }: TracedCall, trace: number, place: string): [WorkloadOp, Envelope] {
    const { rank, source } = this.traces[trace];
    const [own, theirs] = [this.ranksOf(trace), this.ranksOf(this.owners[peer!])];
    if (String(own.map((each) => each + peer! - rank)) !== String(theirs))
      throw source.refuse(
        `the ${kind} at ${place} has rank ${peer} as its peer, for which no trace stands. Give a trace of each pipeline stage, from the same place in each`,
      );
    const [from, to] = kind === 'send' ? [own, theirs] : [theirs, own];
    const context = `${from[0]} to ${to[0]}`;
    const op = { send: getOrInsert(this.pairs, context, () => pairsOf(from, to)), bytes, dtype };
    return [op, { context, participants: 2, isEager: kind === 'send' && isEagerSend(bytes) }];
  }
}

function worldSizeOf(traces: RankTrace[]): number {
  const [first] = traces;
  const size = first.worldSize;
  checkRankCount(first.source, size);
  traces.forEach(({ source, rank, worldSize }, i) => {
    if (worldSize !== first.worldSize)
      throw source.refuse(`it is of a job of ${worldSize} ranks, and ${first.source.name} of ${first.worldSize}`);
    if (rank >= size) throw source.refuse(`it is of rank ${rank}, but the last rank is ${size - 1}`);
    if (rank === traces[i - 1]?.rank)
      throw source.refuse(`it is of rank ${rank}, and so is ${traces[i - 1].source.name}`);
  });
  return size;
}

export function workloadOfTraces(source: Source, given: RankTrace[]): Workload {
  const traces = given.toSorted((a, b) => a.rank - b.rank);
  const ranks = worldSizeOf(traces);
  const reader = new TraceReader(source, traces, ranks);
  const programs = traces.map((_, index) => reader.programOf(index));
  const entries = interleave(source, programs, (actions) => reader.join(actions));
  const standIns =
    traces.length === 1
      ? `The trace of rank ${traces[0].rank} stands for all ${ranks} ranks`
      : `The traces of ${nameRanks(traces.map(({ rank }) => rank))} each stand for the ranks up to the next`;
  const [{ profiler, steps, keepsIdleApart }] = traces;
  const isInferred = traces.some(({ calls }) => calls.some(({ waits }) => !waits));
  const compute = keepsIdleApart
    ? 'Compute is the time in which kernels ran. Other time in which the device did not wait for a call is taken to be a wait for the host, which no fabric changes.'
    : 'Compute is all the time in which the device did not wait for a call, idle time included.';
  const assumptions = [
    `It is all that ${profiler} recorded${steps ? `, which is ${plural(steps.count, 'step')}` : ''}.`,
    ...(traces.length < ranks ? [`${standIns}, whose groups are taken to be laid out alike.`] : []),
    `${compute}${isInferred ? ' Which calls it waited for is inferred from the gaps between kernels.' : ''}`,
    'A trace has no roots, so each is the first rank of its group. An all-to-all whose splits are not listed in full is taken to be even.',
    ...new Set(traces.flatMap((trace) => trace.assumptions)),
  ];
  return checkWorkload(source, { ranks, assumptions, groups: reader.groups, pairs: reader.pairs, entries });
}
