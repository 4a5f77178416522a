// A part of a bundle may need a receive, or another communicator's call, that in turn needs an earlier part. Only some
// ranks can see that. So the ranks first pool their cuts, and the bundle runs as one round for each piece between cuts.
import { type ErrorRecord, firstIndex, range } from '@hccl/base';
import type { BundleSpec } from '@hccl/device';
import type { OpGraph } from '../loop/op-graph.js';
import type { GateOp } from '../loop/stream-ops.js';
import type { ThreadMemory } from '../loop/thread-memory.js';

const WORD_BITS = 32;
/** Each copy is (part, to, from, bytes). */
const COPY_FIELDS = 4;
const NO_PARTS: BundleSpec = { ends: [], before: new Float64Array(), after: new Float64Array(), cuts: [], gates: [] };

const wordOf = (part: number): number => Math.floor(part / WORD_BITS);
const bitOf = (part: number): number => 1 << (part % WORD_BITS);

/** The parts of one fused call. */
export class Bundle {
  /** How many parts have had their results copied out. */
  partsDone = 0;
  /** For each round, how many parts are done after it. */
  private limits: number[] = [];
  /** How far into each list of copies it has got. */
  private readonly copied = { before: 0, after: 0 };

  constructor(
    private spec: BundleSpec,
    private readonly graph: OpGraph,
    private readonly memory: ThreadMemory,
  ) {}

  /** This rank's cuts, as a bit for each part. */
  get cutBits(): number[] {
    const words = new Uint32Array(Math.ceil(this.spec.ends.length / WORD_BITS));
    for (const part of this.spec.cuts) words[wordOf(part)] |= bitOf(part);
    return [...words];
  }

  /** Takes every rank's `cutBits`. Gives, for each round, where in a block it ends. */
  cutAt(rows: Float64Array[]): number[] {
    const { ends } = this.spec;
    const pooled = rows[0].map((_, word) => rows.reduce((bits, row) => bits | row[word], 0));
    const cuts = range(ends.length).filter((part) => pooled[wordOf(part)] & bitOf(part));
    this.limits = [...cuts, ends.length];
    return this.limits.map((limit) => ends[limit - 1]);
  }

  partsDoneAfter(round: number): number {
    return this.limits[round];
  }

  /** Calls `proceed` once all that a round's parts need is done, with the time of that, or `fail` if some failed. */
  whenReady(round: number, since: number, proceed: (time: number) => void, fail: (error: ErrorRecord) => void): void {
    const ids = this.gatesOf(round);
    const resume = (first: number, time: number): void => {
      for (let i = first; i < ids.length; i++) {
        const failure = this.graph.failureOf(ids[i]);
        if (failure) return fail(failure);
        const gate = this.graph.get(ids[i]) as GateOp;
        if (!gate.isOpen) {
          gate.onChange = (): void => resume(i, time);
          return;
        }
        time = Math.max(time, gate.readyAt);
      }
      proceed(time);
    };
    resume(0, since);
  }

  pack(round: number): void {
    this.copy('before', round);
  }

  /** Also lets go the calls that need the round's parts. */
  unpack(round: number, endedAt: number): void {
    this.copy('after', round);
    this.partsDone = this.limits[round];
    for (const id of this.gatesOf(round)) this.graph.finish(this.graph.get(id)!, endedAt);
  }

  /** Fails the parts that have not ended. */
  fail(error: ErrorRecord): void {
    for (const { id } of this.spec.gates) {
      const gate = this.graph.get(id) as GateOp | undefined;
      if (!gate) continue;
      gate.onChange = undefined;
      if (gate.isOpen) this.graph.fail(gate, error, false);
      else this.graph.reject(gate, error, false);
    }
  }

  /** For when all parts are done. Their call stays on record, and the lists of them can be long. */
  dropParts(): void {
    this.spec = NO_PARTS;
    this.limits = [];
  }

  private gatesOf(round: number): number[] {
    const { gates } = this.spec;
    const firstAt = (limit: number): number => firstIndex(gates, ({ part }) => part >= limit);
    return gates.slice(firstAt(this.limits[round - 1] ?? 0), firstAt(this.limits[round])).map(({ id }) => id);
  }

  private copy(side: 'before' | 'after', round: number): void {
    const copies = this.spec[side];
    let at = this.copied[side];
    for (; at < copies.length && copies[at] < this.limits[round]; at += COPY_FIELDS) {
      const [to, from, bytes] = [copies[at + 1], copies[at + 2], copies[at + 3]];
      this.memory.copy(to, from, bytes);
    }
    this.copied[side] = at;
  }
}
