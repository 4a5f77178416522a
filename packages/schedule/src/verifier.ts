// Proves a schedule, by running every rank's steps on symbols with buffered sends. Here a step waits for the whole of
// the one before, and in the engine only for the data that it uses, so what ends here cannot deadlock there.
import { ascending, getOrInsert, nameRanks, Queue, range } from '@hccl/base';
import { blockCount, blocksOf, type Problem, traitsOf } from './collectives.js';
import { brokenAlgorithm, type Schedule, type Step, type Transfer } from './schedule.js';
import { nameSlice, type Slice, type Slices } from './slices.js';

/** What a rank holds of some elements. Values that were reduced in the same order are the same object. */
interface Value {
  contributors: bigint;
  withRight: Map<Value, Value> | undefined;
}

interface Message {
  step: number;
  slices: Slices;
  values: Value[];
}

interface Rank {
  index: number;
  steps: Step[];
  step: number;
  sent: boolean;
  /** By atom: the value, and the step that last wrote it. */
  values: (Value | undefined)[];
  written: number[];
  replaced: number[];
  inbox: Queue<Message>[];
}

class Flaw extends Error {}

const flaw = (rank: number, step: number, problem: string): Flaw => new Flaw(`rank ${rank}, step ${step}: ${problem}`);

const ranksIn = (mask: bigint, size: number): string =>
  nameRanks(range(size).filter((rank) => (mask >> BigInt(rank)) & 1n));

/** The data cut at every boundary that any rank uses, so that each atom has one history. */
class Atoms {
  readonly slices: Slice[] = [];
  private readonly starts: Map<number, number>[];

  constructor(problem: Problem, stepsByRank: Step[][]) {
    const cuts = range(blocksOf(problem)).map((block) => new Set([0, blockCount(problem, block)]));
    stepsByRank.forEach((steps, rank) =>
      steps.forEach(({ transfers }, step) => {
        for (const transfer of transfers) {
          for (const slice of transfer.slices) {
            const { block, start, end } = slice;
            const inside = Number.isInteger(start) && Number.isInteger(end) && start >= 0 && start < end;
            if (!inside || !cuts[block] || end > blockCount(problem, block))
              throw flaw(rank, step, `${nameSlice(slice)} is outside the data`);
            cuts[block].add(start).add(end);
          }
        }
      }),
    );
    this.starts = cuts.map((points, block) => {
      const sorted = ascending(points);
      const first = this.slices.length;
      for (let i = 1; i < sorted.length; i++) this.slices.push({ block, start: sorted[i - 1], end: sorted[i] });
      return new Map(sorted.map((point, i) => [point, first + i]));
    });
  }

  of(slices: Slices): number[] {
    const atoms: number[] = [];
    for (const { block, start, end } of slices) {
      for (let atom = this.starts[block].get(start)!, last = this.starts[block].get(end)!; atom < last; atom++)
        atoms.push(atom);
    }
    return atoms;
  }

  name(atom: number): string {
    return nameSlice(this.slices[atom]);
  }
}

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

  constructor(
    private readonly problem: Problem,
    stepsByRank: Step[][],
  ) {
    this.size = stepsByRank.length;
    this.atoms = new Atoms(problem, stepsByRank);
    this.reduces = traitsOf(problem.collective).reduces;
    this.ranks = stepsByRank.map((steps, index) => {
      const values = new Array<Value | undefined>(this.atoms.slices.length);
      const own = { contributors: 1n << BigInt(index), withRight: undefined };
      for (const atom of this.holding('inputs', index)) values[atom] = own;
      return { index, steps, step: 0, sent: false, values, written: [], replaced: [], inbox: [] };
    });
  }

  run(): void {
    for (let moved = true; moved;) {
      moved = false;
      for (const rank of this.ranks) while (this.advance(rank)) moved = true;
    }
    for (const rank of this.ranks) {
      const stuck = rank.step < rank.steps.length && this.missing(rank);
      if (stuck)
        throw flaw(
          rank.index,
          rank.step,
          `deadlock: it waits for ${nameSlices(stuck.slices)} from rank ${stuck.peer}, which never sends it`,
        );
    }
    for (const { index, inbox } of this.ranks) {
      inbox.forEach((queue, peer) => {
        const left = queue.shift();
        if (left)
          throw flaw(peer, left.step, `it sends ${nameSlices(left.slices)} to rank ${index}, which never receives it`);
      });
    }
    this.checkResults();
  }

  private holding(side: 'inputs' | 'outputs', rank: number): number[] {
    const { problem } = this;
    const blocks = traitsOf(problem.collective)[side](rank, this.size, problem.root);
    return this.atoms.of(blocks.map((block) => ({ block, start: 0, end: blockCount(problem, block) })));
  }

  private missing(rank: Rank): Transfer | undefined {
    const wanted: number[] = [];
    return rank.steps[rank.step].transfers.find(({ action, peer }) => {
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

  private held(rank: Rank, atom: number, verb: string): Value {
    const value = rank.values[atom];
    if (!value) throw flaw(rank.index, rank.step, `it ${verb} ${this.atoms.name(atom)}, which it does not hold`);
    return value;
  }

  private send(rank: Rank, { peer, slices }: Transfer): void {
    const values = this.atoms.of(slices).map((atom) => this.held(rank, atom, 'sends'));
    (this.ranks[peer].inbox[rank.index] ??= new Queue()).push({ step: rank.step, slices, values });
  }

  private receive(rank: Rank, { action, peer, slices, peerFirst }: Transfer): void {
    const { index, step } = rank;
    const message = rank.inbox[peer].shift()!;
    if (!sameSlices(slices, message.slices)) {
      throw flaw(
        index,
        step,
        `it expects ${nameSlices(slices)}, but rank ${peer} sends ${nameSlices(message.slices)} at step ${message.step}`,
      );
    }
    if (action !== 'recv' && !this.reduces)
      throw flaw(index, step, `it reduces ${nameSlices(slices)}, but this collective has no reduction`);
    this.atoms.of(slices).forEach((atom, i) => {
      if (rank.replaced[atom] === step || (action === 'recv' && rank.written[atom] === step)) {
        throw flaw(index, step, `racing writes: two receives write ${this.atoms.name(atom)}, and one replaces it`);
      }
      rank.written[atom] = step;
      const incoming = message.values[i];
      if (action === 'recv') {
        rank.replaced[atom] = step;
        rank.values[atom] = incoming;
        return;
      }
      const own = this.held(rank, atom, 'reduces into');
      const twice = own.contributors & incoming.contributors;
      if (twice)
        throw flaw(index, step, `${this.atoms.name(atom)} gets the contribution of ${ranksIn(twice, this.size)} twice`);
      const [left, right] = peerFirst ? [incoming, own] : [own, incoming];
      const contributors = left.contributors | right.contributors;
      rank.values[atom] = getOrInsert((left.withRight ??= new Map()), right, () => ({
        contributors,
        withRight: undefined,
      }));
    });
  }

  private checkResults(): void {
    const everyone = (1n << BigInt(this.size)) - 1n;
    const first: (Rank | undefined)[] = [];
    for (const rank of this.ranks) {
      for (const atom of this.holding('outputs', rank.index)) {
        const value = rank.values[atom];
        const fail = (problem: string): Flaw =>
          flaw(rank.index, rank.written[atom] ?? Math.max(0, rank.step - 1), `${this.atoms.name(atom)} ${problem}`);
        if (!value) throw fail('never arrives');
        if (this.reduces && value.contributors !== everyone) {
          throw fail(`ends without the contribution of ${ranksIn(everyone ^ value.contributors, this.size)}`);
        }
        const other = (first[atom] ??= rank);
        if (other.values[atom] !== value)
          throw fail(`is reduced in another order than on rank ${other.index}, so their bits may differ`);
      }
    }
  }
}

/** Gives the schedule back once it is proved, or throws an error that names the rank, step and slice at fault. */
export function prove(schedule: Schedule): Schedule {
  const { algorithm, problem, steps } = schedule;
  try {
    new Proof(problem, steps).run();
    return schedule;
  } catch (error) {
    throw error instanceof Flaw ? brokenAlgorithm(algorithm, problem, error.message) : error;
  }
}
