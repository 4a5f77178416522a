// Proves a schedule, by running every rank's steps on symbols with buffered sends. Here a step waits for the whole of
// the one before, and in the engine only for the data that it uses, so what ends here cannot deadlock there.
import { getOrInsert, nameRanks, Queue, range } from '@hccl/base';
import { Atoms } from './atoms.js';
import { blockCount, type Problem, traitsOf } from './collectives.js';
import { type Cause, Flaw, type Site } from './flaw.js';
import { brokenAlgorithm, type Schedule, type Step, type Transfer } from './schedule.js';
import { nameSlice, type Slices } from './slices.js';

/** What a rank holds of some elements. Values that were reduced in the same order are the same object. */
interface Value {
  contributors: bigint;
  withRight: Map<Value, Value> | undefined;
}

/** One rank's copy of one atom. */
interface Copy {
  value: Value;
  /** The receive that wrote it; undefined for an input. */
  written: Site | undefined;
  /** If it came whole from another rank, the send that first passed it on. */
  spread: Site | undefined;
  isSent: boolean;
}

interface PendingTransfer {
  site: Site;
  slices: Slices;
  copies: Copy[];
}

interface Rank {
  index: number;
  steps: Step[];
  step: number;
  sent: boolean;
  /** By atom. */
  copies: (Copy | undefined)[];
  /** By sender. */
  inbox: Queue<PendingTransfer>[];
}

/** A receive that replaced contributions which its rank had not passed on. */
interface Loss {
  site: Site;
  atom: number;
  contributors: bigint;
}

const ranksIn = (mask: bigint, size: number): string =>
  nameRanks(range(size).filter((rank) => (mask >> BigInt(rank)) & 1n));

const sameSlices = (a: Slices, b: Slices): boolean =>
  a.length === b.length &&
  a.every(({ block, start, end }, i) => block === b[i].block && start === b[i].start && end === b[i].end);

const nameSlices = (slices: Slices): string =>
  nameSlice(slices[0]) + (slices.length > 1 ? ` and ${slices.length - 1} more` : '');

class Proof {
  private readonly atoms: Atoms;
  private readonly ranks: Rank[];
  private readonly size: number;
  private readonly reduces: boolean;
  private readonly losses: Loss[] = [];

  constructor(
    private readonly problem: Problem,
    stepsByRank: Step[][],
  ) {
    this.size = stepsByRank.length;
    this.atoms = new Atoms(problem, stepsByRank);
    this.reduces = traitsOf(problem.collective).reduces;
    this.ranks = stepsByRank.map((steps, index) => {
      const copies = new Array<Copy | undefined>(this.atoms.slices.length);
      const value = { contributors: 1n << BigInt(index), withRight: undefined };
      for (const atom of this.holding('inputs', index))
        copies[atom] = { value, written: undefined, spread: undefined, isSent: false };
      return { index, steps, step: 0, sent: false, copies, inbox: [] };
    });
  }

  run(): void {
    for (let moved = true; moved;) {
      moved = false;
      for (const rank of this.ranks) while (this.advance(rank)) moved = true;
    }
    const stuck = this.ranks.find((rank) => this.missing(rank));
    if (stuck) throw this.deadlockOf(stuck);
    const left = this.ranks
      .flatMap(({ inbox }) => inbox)
      .find(({ length }) => length > 0)
      ?.shift();
    if (left)
      throw new Flaw(
        left.site,
        `it sends ${nameSlices(left.slices)} to rank ${left.site.transfer!.peer}, which never receives it`,
      );
    this.checkResults();
  }

  /** Most ranks wait only because their peer does, so the flaw lies at the end of that chain, or in its cycle. */
  private deadlockOf(first: Rank): Flaw {
    const awaitedBy = (rank: Rank): Rank => this.ranks[this.missing(rank)!.peer];
    const seen = new Set<Rank>();
    let rank = first;
    for (; !seen.has(rank) && this.missing(awaitedBy(rank)); rank = awaitedBy(rank)) seen.add(rank);
    const transfer = this.missing(rank)!;
    const problem = `deadlock: it waits for ${nameSlices(transfer.slices)} from rank ${transfer.peer}, which never sends it`;
    return new Flaw({ rank: rank.index, step: rank.step, transfer }, problem, { cause: this.sentAstray(transfer) });
  }

  /** The peer's send of what a receive lacks, if that has gone to a rank which has no receive for it. */
  private sentAstray({ peer, slices }: Transfer): Cause | undefined {
    const takesIt = (each: Transfer): boolean =>
      each.action !== 'send' && each.peer === peer && sameSlices(each.slices, slices);
    for (const [step, { transfers }] of this.ranks[peer].steps.entries()) {
      for (const transfer of transfers.filter((each) => each.action === 'send' && sameSlices(each.slices, slices))) {
        if (!this.ranks[transfer.peer].steps.some((theirs) => theirs.transfers.some(takesIt)))
          return { rank: peer, step, transfer, deed: `sends it to rank ${transfer.peer}` };
      }
    }
    return undefined;
  }

  private holding(side: 'inputs' | 'outputs', rank: number): number[] {
    const { problem } = this;
    const blocks = traitsOf(problem.collective)[side](rank, this.size, problem.root);
    return this.atoms.of(blocks.map((block) => ({ block, start: 0, end: blockCount(problem, block) })));
  }

  private missing(rank: Rank): Transfer | undefined {
    const wanted: number[] = [];
    return rank.steps[rank.step]?.transfers.find(({ action, peer }) => {
      if (action === 'send') return false;
      wanted[peer] = (wanted[peer] ?? 0) + 1;
      return wanted[peer] > (rank.inbox[peer]?.length ?? 0);
    });
  }

  private advance(rank: Rank): boolean {
    if (rank.step === rank.steps.length) return false;
    const { transfers } = rank.steps[rank.step];
    if (!rank.sent) {
      for (const transfer of transfers) if (transfer.action === 'send') this.send(rank, transfer);
      rank.sent = true;
      return true;
    }
    if (this.missing(rank)) return false;
    for (const transfer of transfers) if (transfer.action !== 'send') this.receive(rank, transfer);
    rank.step++;
    rank.sent = false;
    return true;
  }

  private held(site: Site, atom: number, verb: string): Copy {
    const copy = this.ranks[site.rank].copies[atom];
    if (!copy) throw new Flaw(site, `it ${verb} ${this.atoms.name(atom)}, which it does not hold`);
    return copy;
  }

  private send({ index, step }: Rank, transfer: Transfer): void {
    const { peer, slices } = transfer;
    const site = { rank: index, step, transfer };
    const copies = this.atoms.of(slices).map((atom) => this.held(site, atom, 'sends'));
    for (const copy of copies) copy.isSent = true;
    (this.ranks[peer].inbox[index] ??= new Queue()).push({ site, slices, copies });
  }

  private receive({ index, step, copies, inbox }: Rank, transfer: Transfer): void {
    const { action, peer, slices } = transfer;
    const site = { rank: index, step, transfer };
    const message = inbox[peer].shift()!;
    if (!sameSlices(slices, message.slices)) {
      const sent = `rank ${peer} sends ${nameSlices(message.slices)} at step ${message.site.step}`;
      const cause = this.sentAstray(transfer);
      throw new Flaw(
        site,
        `it expects ${nameSlices(slices)}, but ${sent}`,
        cause ? { cause } : { otherEnd: message.site },
      );
    }
    if (action !== 'recv' && !this.reduces)
      throw new Flaw(site, `it reduces ${nameSlices(slices)}, but this collective has no reduction`);
    this.atoms.of(slices).forEach((atom, i) => {
      const before = copies[atom]?.written;
      if (before?.step === step && (action === 'recv' || before.transfer!.action === 'recv')) {
        const problem = `racing writes: two receives write ${this.atoms.name(atom)}, and one replaces it`;
        throw new Flaw(site, problem, { otherEnd: before });
      }
      const { value, spread = message.site } = message.copies[i];
      if (action === 'recv') {
        this.noteLoss(site, atom, value);
        copies[atom] = { value, written: site, spread, isSent: false };
      } else copies[atom] = { value: this.reduced(site, atom, value), written: site, spread: undefined, isSent: false };
    });
  }

  private noteLoss(site: Site, atom: number, incoming: Value): void {
    const own = this.ranks[site.rank].copies[atom];
    if (!own || own.isSent) return;
    this.losses.push({ site, atom, contributors: own.value.contributors & ~incoming.contributors });
  }

  private reduced(site: Site, atom: number, incoming: Value): Value {
    const own = this.held(site, atom, 'reduces into').value;
    const twice = own.contributors & incoming.contributors;
    if (twice)
      throw new Flaw(site, `${this.atoms.name(atom)} gets the contribution of ${ranksIn(twice, this.size)} twice`);
    const [left, right] = site.transfer!.peerFirst ? [incoming, own] : [own, incoming];
    const contributors = left.contributors | right.contributors;
    return getOrInsert((left.withRight ??= new Map()), right, () => ({ contributors, withRight: undefined }));
  }

  private causeOfLack(atom: number, lacking: bigint, { spread }: Copy): Cause | undefined {
    const loss = this.losses.find((each) => each.atom === atom && each.contributors & lacking);
    if (loss && loss.site.step <= (spread?.step ?? Infinity))
      return { ...loss.site, deed: 'replaces its own copy, which it has not passed on' };
    return spread && { ...spread, deed: 'sends it on unfinished' };
  }

  private checkResults(): void {
    const everyone = (1n << BigInt(this.size)) - 1n;
    const first: (Rank | undefined)[] = [];
    for (const rank of this.ranks) {
      for (const atom of this.holding('outputs', rank.index)) {
        const copy = rank.copies[atom];
        const fail = (problem: string, cause?: Cause): Flaw => {
          const site = copy?.written ?? { rank: rank.index, step: Math.max(0, rank.step - 1) };
          return new Flaw(site, `${this.atoms.name(atom)} ${problem}`, { cause });
        };
        if (!copy) throw fail('never arrives');
        const lacking = this.reduces ? everyone ^ copy.value.contributors : 0n;
        if (lacking)
          throw fail(
            `ends without the contribution of ${ranksIn(lacking, this.size)}`,
            this.causeOfLack(atom, lacking, copy),
          );
        const other = (first[atom] ??= rank);
        if (other.copies[atom]!.value !== copy.value)
          throw fail(`is reduced in another order than on rank ${other.index}, so their bits may differ`);
      }
    }
  }
}

export function findFlaw({ problem, steps }: Schedule): Flaw | undefined {
  try {
    new Proof(problem, steps).run();
    return undefined;
  } catch (error) {
    if (error instanceof Flaw) return error;
    throw error;
  }
}

/** Gives the schedule back once it is proved, or throws an error that names the rank, step and slice at fault. */
export function prove(schedule: Schedule): Schedule {
  const flaw = findFlaw(schedule);
  if (flaw) throw brokenAlgorithm(schedule.algorithm, schedule.problem, flaw.message);
  return schedule;
}
