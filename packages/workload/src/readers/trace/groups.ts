// The groups of all ranks, from those of the traced ones. Each trace stands for its own rank, and for those up to the next.
import { getOrInsert, nameRanks, range } from '@hccl/base';
import type { Workload } from '../../workload.js';
import type { RankTrace, TracedCall } from './rank-trace.js';

/** A traced group, together with the lists that the ranks without a trace are taken to have in its place. */
export interface Family {
  group: string;
  lists: number[][];
  /** The indexes of the traces that stand for some rank in them. */
  traces: number[];
}

/** Copies of a list, each moved by some number of ranks, that hold each of `ranks` once. Undefined if there are none. */
function tilingOf(members: number[], ranks: number[]): number[][] | undefined {
  const lowest = Math.min(...members);
  const free = new Set(ranks);
  const lists: number[][] = [];
  for (const first of free) {
    const list = members.map((rank) => rank - lowest + first);
    if (!list.every((rank) => free.delete(rank))) return undefined;
    lists.push(list);
  }
  return lists.some((list) => list[0] === members[0]) ? lists : undefined;
}

/** Which of the rank's communicators with these members a call is on. Ranks make theirs in one order, and number them so. */
function ordinalOf({ communicator = '', members }: TracedCall, { calls }: RankTrace): number {
  const hasMembers = (call: TracedCall): boolean =>
    call.members.length === members.length && call.members.every((rank, i) => rank === members[i]);
  const twins = calls.filter((call) => call.peer === undefined && hasMembers(call));
  const names = new Set([communicator, ...twins.map((call) => call.communicator ?? '')]);
  return [...names].sort((a, b) => a.length - b.length || (a < b ? -1 : 1)).indexOf(communicator);
}

export class TracedGroups {
  readonly groups: Workload['groups'] = new Map();
  /** By rank, the index of the trace that stands for it. */
  readonly owners: number[];
  private readonly families = new Map<string, Family>();
  private readonly names = new Map<string, string>();

  constructor(
    private readonly traces: RankTrace[],
    size: number,
  ) {
    const lastUpTo = (rank: number): number => traces.findLastIndex((trace) => trace.rank <= rank);
    this.owners = range(size).map((rank) => Math.max(0, lastUpTo(rank)));
  }

  ranksOf(...traces: number[]): number[] {
    const wanted = new Set(traces);
    return range(this.owners.length).filter((rank) => wanted.has(this.owners[rank]));
  }

  familyOf(call: TracedCall, trace: number): Family {
    const key = `${trace} ${call.group} ${call.communicator} ${call.members}`;
    return getOrInsert(this.families, key, () => this.newFamily(call, trace));
  }

  private newFamily(call: TracedCall, trace: number): Family {
    const { owners, traces, groups } = this;
    const { group, members } = call;
    // Some ranks may have no such group, as the middle stages of a pipeline have none for tied embeddings.
    const tiling =
      tilingOf(members, this.ranksOf(...members.map((rank) => owners[rank]))) ??
      tilingOf(members, range(owners.length));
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
    // The lists of one family have different names, so a group goes by its ranks.
    const name = getOrInsert(this.names, `${ordinalOf(call, traces[trace])} ${lists[0]}`, () =>
      groups.has(group) ? `${group}/${groups.size}` : group,
    );
    groups.set(name, lists);
    return { group: name, lists, traces: [...involved] };
  }
}
