// Makes the ops of a workload from programs. In a workload all ranks of an op have it on the same stream, and after the
// same ops, so where the programs differ in that, it adds what keeps each rank's own order and no more.
import type { Source } from '@hccl/files';
import { groupBy, sum } from '@hccl/base';
import { matchPrograms, type Occasion, type Party } from './matching.js';
import type { Action, Program } from './program.js';
import { isCompute, MAIN_STREAM, titleOfOp, type ComputeOp, type WorkloadOp } from './workload.js';

/** Gives the one op for the actions of a meeting, which come in the order of their programs. */
export type JoinActions = (actions: Action[]) => WorkloadOp;

/** Refuses a meeting whose actions are not all the same op. */
export const joinAlike =
  (source: Source): JoinActions =>
  ([first, ...others]) => {
    const odd = others.find(({ op }) => JSON.stringify(op) !== JSON.stringify(first.op));
    if (!odd) return first.op;
    throw source.refuse(
      `the ${titleOfOp(first.op)} at ${first.place} does not match the ${titleOfOp(odd.op)} at ${odd.place}`,
    );
  };

/** An op that has been written, and who has a part in it. */
interface Written {
  op: WorkloadOp;
  index: number;
  stream: string;
  programs: Set<Program>;
}

function streamOf({ parties, isDetached }: Occasion): string {
  const [{ action }] = parties;
  const isShared = !isDetached && parties.every((party) => party.action.stream === action.stream);
  return isShared ? action.stream : action.meeting!.channel;
}

class Interleaving {
  readonly ops: WorkloadOp[] = [];
  private readonly written = new Map<Occasion, Written>();

  constructor(
    private readonly size: number,
    private readonly join: JoinActions,
  ) {}

  addLevel(level: Occasion[]): void {
    // The computes of many ranks become one op, where they are in the same place.
    const keyOf = (occasion: Occasion): unknown => {
      const [party] = occasion.parties;
      const { op, stream } = party.action;
      if (!isCompute(op) || op.group !== undefined) return occasion;
      return JSON.stringify([stream, op.name, this.neededBy(party, stream).map(({ index }) => index)]);
    };
    for (const alike of groupBy(level, keyOf)) {
      const parties = alike.flatMap((occasion) => occasion.parties);
      const written = this.write(this.opOf(parties), streamOf(alike[0]), parties);
      for (const occasion of alike) this.written.set(occasion, written);
    }
  }

  private opOf(parties: Party[]): WorkloadOp {
    const [{ action }] = parties;
    if (action.meeting) return this.join(parties.map((party) => party.action));
    if (!isCompute(action.op) || action.op.group !== undefined) return action.op;
    const timed = parties
      .flatMap(({ program, action }) =>
        program.ranks.map((rank) => ({ rank, us: (action.op as ComputeOp).computeUs as number })),
      )
      .sort((a, b) => a.rank - b.rank);
    return {
      ...action.op,
      computeUs: timed.every(({ us }) => us === timed[0].us) ? timed[0].us : timed.map(({ us }) => us),
      ranks: timed.length < this.size ? timed.map(({ rank }) => rank) : undefined,
    };
  }

  /** What the order of its stream does not see to. */
  private neededBy({ needs }: Party, stream: string): Written[] {
    const all = [...new Set([...needs].map((occasion) => this.written.get(occasion)!))];
    return all.filter((each) => each.stream !== stream).sort((a, b) => a.index - b.index);
  }

  private write(op: WorkloadOp, stream: string, parties: Party[]): Written {
    const needs = parties.map((party) => this.neededBy(party, stream));
    const suitsAll = (needed: Written): boolean =>
      parties.every(({ program }, i) => needs[i].includes(needed) || !needed.programs.has(program));
    const common = [...new Set(needs.flat())].filter(suitsAll);
    parties.forEach(({ program }, i) => {
      const own = needs[i].filter((needed) => !common.includes(needed));
      if (own.length > 0) this.push({ computeUs: 0, ranks: program.ranks }, stream, own);
    });
    const programs = new Set(parties.map(({ program }) => program));
    return { op: this.push(op, stream, common), index: this.ops.length - 1, stream, programs };
  }

  private push(body: WorkloadOp, stream: string, after: Written[]): WorkloadOp {
    const op = { ...body };
    if (stream !== MAIN_STREAM) op.stream = stream;
    if (after.length > 0) op.after = after.map((needed) => (needed.op.id ??= `op ${needed.index}`));
    this.ops.push(op);
    return op;
  }
}

export function interleave(source: Source, programs: Program[], join: JoinActions = joinAlike(source)): WorkloadOp[] {
  const interleaving = new Interleaving(sum(programs.map(({ ranks }) => ranks.length)), join);
  for (const level of matchPrograms(source, programs)) interleaving.addLevel(level);
  return interleaving.ops;
}
