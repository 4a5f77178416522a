import { hash32, HcclError, obtain, remember } from '@hccl/base';
import type { Settings, Topology } from '@hccl/cluster';
import { elementBytesOf, isHalf, type Kernels, Reducer } from '@hccl/device';
import type { Selector } from '@hccl/planner';
import {
  type Algorithm,
  barrierPlan,
  type Catalog,
  chunkBytesOf,
  type Collective,
  lower,
  type Plan,
  pointToPointPlan,
  type Problem,
  type Schedule,
  scheduleOf,
  strict,
} from '@hccl/schedule';
import type { Round } from '../rounds/round.js';
import { type CallSpec, type Facts, RECV_STAGED, SEND_STAGED, stagedOffsets } from '../spec.js';
import { type Division, endingAt, evenly, Rounds } from './rounds.js';
import { signatureOf } from './signature.js';

/** What planning needs of a communicator. */
export interface Planner {
  readonly rank: number;
  readonly topology: Topology;
  readonly settings: Settings;
  readonly catalog: Catalog;
  readonly selector: Selector;
  readonly kernels: Kernels;
  /** Whether all ranks of the job are on this machine. */
  readonly oneMachine: boolean;
}

const REMEMBERED_DIVISIONS = 4;

/** A kind of call on one communicator, with its plans, which are built once. */
export class Program {
  readonly signature: Facts;
  readonly digest: number;
  readonly elementBytes: number;
  readonly reducer: Reducer;
  /** Whether sums become averages after each round. Strict rounds do that themselves, before rounding. */
  readonly averages: boolean;
  /** Counts the plans built, so that a call can tell whether it had to wait for one. */
  built = 0;
  /**
   * The last round that ended well, for the next to reuse. That also keeps its objects' shapes alive: V8 would drop
   * them while the rank is idle, and all compiled code that knows them.
   */
  spare: Round | undefined = undefined;
  /** Whether ranks must compare schedules: a plug-in may write another on each, and sway `auto` another way. */
  readonly comparesSchedules: boolean;
  private readonly isStrict: boolean;
  private readonly staged: { send: number[]; recv: number[] };
  private fixed: Rounds | undefined;
  private readonly exchanges = new Map<number, Plan>();
  private readonly agreed = new Map<string, Rounds>();

  constructor(
    readonly spec: CallSpec,
    private readonly planner: Planner,
  ) {
    const signature = signatureOf(spec, planner.settings);
    this.elementBytes = elementBytesOf(spec.dtype);
    this.reducer = new Reducer(planner.kernels, spec.dtype, spec.op);
    this.isStrict = signature.op !== undefined && (planner.settings.deterministic === 'strict' || this.needsWideSum());
    this.averages = signature.op === 'avg' && !this.isStrict;
    this.staged = { send: stagedOffsets(spec.send, spec.perRound), recv: stagedOffsets(spec.recv, spec.perRound) };
    this.comparesSchedules = planner.catalog.plugins.length > 0 && signature.algorithm !== undefined;
    if (this.comparesSchedules && spec.kind !== 'allToAllV') signature.schedule = this.describeSchedule();
    this.signature = signature;
    this.digest = hash32(JSON.stringify(signature)) | 0;
  }

  /** For any call but allToAllV. */
  rounds(): Rounds {
    return (this.fixed ??= this.fixedRounds());
  }

  /** For an allToAllV, from the count of every pair. */
  roundsFor(counts: number[]): Rounds {
    return remember(this.agreed, counts.join(), REMEMBERED_DIVISIONS, () =>
      this.collective(counts, evenly(counts, this.spec.perRound)),
    );
  }

  /** For a bundle, from where each round ends. */
  roundsEndingAt(ends: number[]): Rounds {
    if (ends.length === 1) return this.rounds();
    return remember(this.agreed, ends.join(), REMEMBERED_DIVISIONS, () =>
      this.collective(this.spec.counts, endingAt(ends)),
    );
  }

  /** Gathers `counts` doubles from each rank. */
  exchangePlan(counts: number): Plan {
    const { rank, topology, catalog } = this.planner;
    const problem: Problem = { collective: 'allGather', topology, counts, elementBytes: 8, root: 0 };
    return obtain(this.exchanges, counts, () =>
      lower(scheduleOf(catalog.get('bruck'), problem, rank), problem, rank, { paced: false }),
    );
  }

  /** A place for the scratch memory's address, and then the address of each block's share of a round. */
  regions(send: number, recv: number, flags: number, skipped: number): number[] {
    const { spec, staged, elementBytes } = this;
    const [sends, recvs] = [spec.send.displs, spec.recv.displs];
    const regions = new Array<number>(1 + sends.length + recvs.length);
    let at = 0;
    regions[at++] = 0;
    for (let i = 0; i < sends.length; i++)
      regions[at++] = send + (flags & SEND_STAGED ? staged.send[i] : sends[i] + skipped) * elementBytes;
    for (let i = 0; i < recvs.length; i++)
      regions[at++] = recv + (flags & RECV_STAGED ? staged.recv[i] : recvs[i] + skipped) * elementBytes;
    return regions;
  }

  /** A sum of 16-bit floats can overflow where their mean cannot. If the choice is ours, `strict` sums them in fp32. */
  private needsWideSum(): boolean {
    const { kind, dtype, op, algorithm } = this.spec;
    if (op !== 'avg' || !isHalf(dtype)) return false;
    return algorithm === undefined ? this.planner.selector.isAutomatic(kind as Collective) : algorithm === 'auto';
  }

  private describeSchedule(): string {
    try {
      return this.rounds().description;
    } catch (error) {
      // The call meets this error again when it starts.
      if (error instanceof HcclError) return 'that fails its proof';
      throw error;
    }
  }

  private fixedRounds(): Rounds {
    const { kind, counts, root, perRound } = this.spec;
    const { rank, topology, settings } = this.planner;
    const single = (build: () => Plan): Rounds => new Rounds('', 0, evenly(0, perRound), this.counted(build));
    if (kind === 'barrier') return single(() => barrierPlan(rank, topology.length));
    if (kind === 'split') return single(() => this.exchangePlan(counts as number));
    if (kind !== 'send' && kind !== 'recv') return this.collective(counts, evenly(counts, perRound));
    const build = (share: Problem['counts']): Plan =>
      pointToPointPlan(kind, root, (share as number) * this.elementBytes, chunkBytesOf(settings.fabric));
    return new Rounds('', counts, evenly(counts, perRound), this.counted(build));
  }

  private collective(counts: Problem['counts'], division: Division): Rounds {
    const { topology, catalog, selector } = this.planner;
    const { kind, root, algorithm } = this.spec;
    const problem = { collective: kind as Collective, topology, counts, elementBytes: this.elementBytes, root };
    const use = (chosen: Algorithm): Rounds => this.roundsOf(chosen, problem, division);
    if (this.isStrict) return use(strict);
    if (algorithm === undefined) return selector.pickSound((flawed) => selector.byDefault(problem, flawed), use);
    if (algorithm === 'auto') return selector.pickSound((flawed) => selector.choose(problem, flawed), use);
    return use(catalog.get(algorithm));
  }

  private roundsOf(algorithm: Algorithm, problem: Problem, division: Division): Rounds {
    const { rank, settings, catalog, oneMachine } = this.planner;
    // These begin with an exchange, in which every rank hears from every other.
    const agreed = problem.collective === 'allToAllV' || this.spec.fused !== undefined;
    const planOf = this.counted((schedule: Schedule, part: Problem) =>
      lower(schedule, part, rank, { paced: settings.fabric.paced, oneMachine }, agreed),
    );
    if (catalog.usesPlugin(algorithm.name))
      return Rounds.proved(algorithm, problem, division, (schedules, part) => planOf(schedules[rank], part));
    return new Rounds(algorithm.name, problem.counts, division, (counts) => {
      const part = { ...problem, counts };
      return planOf(scheduleOf(algorithm, part, rank), part);
    });
  }

  private counted<A extends unknown[]>(build: (...args: A) => Plan): (...args: A) => Plan {
    return (...args) => {
      this.built++;
      return build(...args);
    };
  }
}
