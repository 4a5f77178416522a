import { fingerprint, hash32, remember, type Settings, type Topology } from '@hccl/cluster';
import { elementBytesOf, type Kernels, Reducer } from '@hccl/device';
import {
  type Algorithm,
  barrierPlan,
  type Catalog,
  chunkBytesOf,
  type Collective,
  countInRound,
  lower,
  type Plan,
  pointToPointPlan,
  type Problem,
  prove,
  roundOf,
  roundsOf,
  scheduleOf,
  type Selector,
  strict,
  traitsOf,
} from '@hccl/schedule';
import { type CallSpec, type Facts, RECV_STAGED, SEND_STAGED, stagedOffsets } from '../spec.js';
import type { Round } from './round.js';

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

/** The rounds of a call whose counts are all known. */
export interface Rounds {
  algorithm: string;
  count: number;
  plan(round: number): Plan;
}

const listOf = (counts: readonly number[]): string =>
  counts.length <= 16
    ? `[${counts.join(', ')}]`
    : `[${counts.slice(0, 12).join(', ')}, ...] (digest ${fingerprint(counts)})`;

/** The settings are in it because a sub-communicator's own were not compared by `init`. */
function signatureOf(spec: CallSpec, { algorithm, deterministic, bufferSizeMiB }: Settings): Facts {
  const { kind, counts, dtype } = spec;
  if (kind === 'barrier' || kind === 'split') return { collective: kind };
  const rounds: Facts = bufferSizeMiB < 64 ? { 'buffer size': `${bufferSizeMiB} MiB` } : {};
  if (kind === 'send' || kind === 'recv') return { count: String(counts), dtype, ...rounds };
  const { reduces, rooted } = traitsOf(kind);
  const byDefault =
    algorithm.name ??
    (Object.keys(algorithm.levels).length > 0 ? JSON.stringify(Object.entries(algorithm.levels).sort()) : undefined);
  return {
    collective: kind,
    ...(kind !== 'allToAllV' && (typeof counts === 'number' ? { count: String(counts) } : { counts: listOf(counts) })),
    dtype,
    ...(reduces && { op: spec.op }),
    ...(rooted && { root: String(spec.root) }),
    algorithm: spec.algorithm ?? (byDefault ? `${byDefault} (by default)` : 'auto'),
    ...(reduces && deterministic === 'strict' && { deterministic }),
    ...rounds,
    ...(spec.fused !== undefined && { group: spec.fused }),
  };
}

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
  private readonly isStrict: boolean;
  private readonly staged: { send: number[]; recv: number[] };
  private fixed: Rounds | undefined;
  private exchange: Plan | undefined;
  private readonly byCounts = new Map<string, Rounds>();

  constructor(
    readonly spec: CallSpec,
    private readonly planner: Planner,
  ) {
    this.signature = signatureOf(spec, planner.settings);
    this.digest = hash32(JSON.stringify(this.signature)) | 0;
    this.elementBytes = elementBytesOf(spec.dtype);
    this.reducer = new Reducer(planner.kernels, spec.dtype, spec.op);
    this.isStrict = planner.settings.deterministic === 'strict' && this.signature.op !== undefined;
    this.averages = this.signature.op === 'avg' && !this.isStrict;
    this.staged = { send: stagedOffsets(spec.send, spec.perRound), recv: stagedOffsets(spec.recv, spec.perRound) };
  }

  /** For any call but allToAllV. */
  rounds(): Rounds {
    const { kind, counts, root, perRound } = this.spec;
    const { rank, topology, settings } = this.planner;
    if (this.fixed) return this.fixed;
    if (kind === 'barrier') return (this.fixed = this.cached('', 0, () => barrierPlan(rank, topology.length)));
    if (kind === 'split') return (this.fixed = this.cached('', 0, () => this.exchangePlan()));
    if (kind !== 'send' && kind !== 'recv') return (this.fixed = this.collective(kind, counts));
    const bytesIn = (round: number): number => countInRound(counts as number, round, perRound) * this.elementBytes;
    return (this.fixed = this.cached('', counts, (round) =>
      pointToPointPlan(kind, root, bytesIn(round), chunkBytesOf(settings.fabric)),
    ));
  }

  /** For an allToAllV, from the count of every pair. */
  roundsFor(counts: number[]): Rounds {
    return remember(this.byCounts, counts.join(), 4, () => this.collective('allToAllV', counts));
  }

  /** Gathers a few doubles from each rank: a colour and a key, or the counts of an allToAllV. */
  exchangePlan(): Plan {
    const { rank, topology, catalog } = this.planner;
    const counts = this.spec.kind === 'split' ? (this.spec.counts as number) : 2 * topology.length + 1;
    const problem: Problem = { collective: 'allGather', topology, counts, elementBytes: 8, root: 0 };
    return (this.exchange ??= lower(scheduleOf(catalog.get('bruck'), problem, rank), problem, rank, { paced: false }));
  }

  /** A place for the scratch memory's address, and then the address of each block's share of a round. */
  regions(send: number, recv: number, flags: number, round: number): number[] {
    const { spec, staged, elementBytes } = this;
    const [sends, recvs] = [spec.send.displs, spec.recv.displs];
    const skipped = round * spec.perRound;
    const regions = new Array<number>(1 + sends.length + recvs.length);
    let at = 0;
    regions[at++] = 0;
    for (let i = 0; i < sends.length; i++)
      regions[at++] = send + (flags & SEND_STAGED ? staged.send[i] : sends[i] + skipped) * elementBytes;
    for (let i = 0; i < recvs.length; i++)
      regions[at++] = recv + (flags & RECV_STAGED ? staged.recv[i] : recvs[i] + skipped) * elementBytes;
    return regions;
  }

  private collective(collective: Collective, counts: Problem['counts']): Rounds {
    const { rank, topology, settings, catalog, oneMachine } = this.planner;
    const problem = { collective, topology, counts, elementBytes: this.elementBytes, root: this.spec.root };
    const algorithm = this.algorithmFor(problem);
    return this.cached(algorithm.name, counts, (round) => {
      const part = roundOf(problem, round, this.spec.perRound);
      // A plug-in that is right at the sizes tried in `init` may be wrong at this one.
      if (catalog.usesPlugin(algorithm.name)) prove(algorithm, part);
      return lower(
        scheduleOf(algorithm, part, rank),
        part,
        rank,
        { paced: settings.fabric.paced, oneMachine },
        collective === 'allToAllV',
      );
    });
  }

  private algorithmFor(problem: Problem): Algorithm {
    const { catalog, selector } = this.planner;
    const { algorithm } = this.spec;
    if (this.isStrict) return strict;
    return algorithm === undefined
      ? selector.byDefault(problem)
      : algorithm === 'auto'
        ? selector.choose(problem)
        : catalog.get(algorithm);
  }

  /** With equal blocks, all rounds but the last share one plan. */
  private cached(algorithm: string, counts: Problem['counts'], build: (round: number) => Plan): Rounds {
    const count = roundsOf(counts, this.spec.perRound);
    const plans: Plan[] = [];
    const make = (round: number): Plan => {
      this.built++;
      return build(round);
    };
    return {
      algorithm,
      count,
      plan: (round) => (plans[typeof counts === 'number' && round < count - 1 ? 0 : round] ??= make(round)),
    };
  }
}
