// What one pipeline stage does in a training step, with the calls that Megatron makes.
import { getOrInsert, range } from '@hccl/base';
import type { Collective } from '@hccl/schedule';
import { type Grid, GROUP_AXES } from '../grid.js';
import { type Pass, turnsOfStage } from '../pipeline.js';
import { Program, roundedUs } from '../program.js';
import { repeated } from '../repeats.js';
import type { CollectiveOp, Entry, Repeat, WorkloadOp } from '../workload-schema.js';
import { MAIN_STREAM } from '../workload.js';
import { weightsOf, type Transformer, type Weights } from './models.js';
import { GRADIENT_BYTES, VALUE_BYTES, type Training } from './training.js';

/** A backward pass works out two gradients for each product of the forward pass. */
const WORK: Record<Pass, number> = { forward: 1, backward: 2 };
const FLOPS_PER_WEIGHT = 2;
const GRADIENT_STREAM = 'gradients';

type GradientGroup = 'dp' | 'edp';
type Data = Pick<CollectiveOp, 'bytes' | 'matrix' | 'dtype' | 'op'>;

const values = (bytes: number): Data => ({ bytes, dtype: 'bf16' });
const gradients = (bytes: number): Data => ({ bytes, dtype: 'fp32' });

/** The share of all routed tokens that each rank of an EP group gets. */
export function expertShares({ experts }: Transformer, { ep, hotExpert }: Training): number[] {
  const ofOthers = experts > 1 ? (experts - hotExpert) / (experts - 1) : 1;
  return range(ep).map((member) => ((experts / ep) * ofOthers + (member === 0 ? hotExpert - ofOthers : 0)) / experts);
}

/** What one rank sends to the experts of one layer, in all. */
export function routedBytes(
  { seq, hidden, topK }: Transformer,
  { microBatch, sequenceParallel, tp }: Training,
): number {
  return Math.round((microBatch * seq * hidden * VALUE_BYTES * topK) / (sequenceParallel ? tp : 1));
}

export class Stage {
  private readonly program: Program;
  private readonly weights: Weights;
  private readonly tokens: number;
  private readonly activationBytes: number;
  private readonly layers: number;
  private readonly isFirst: boolean;
  private readonly isLast: boolean;
  /** The bytes of gradients that are ready and not yet reduced, and the buckets that have been. */
  private readonly unreduced = { dp: 0, edp: 0 };
  private readonly buckets: { group: GradientGroup; bytes: number }[] = [];
  /** What the stage does more than once is made once, by a name, so that the workload can repeat it. */
  private readonly blocks = new Map<string, Repeat>();
  private readonly sends = new Map<string, WorkloadOp>();

  /** The stages of one step share `grid`, and add to it the groups that they use. */
  constructor(
    private readonly model: Transformer,
    private readonly training: Training,
    private readonly grid: Grid,
    private readonly index: number,
  ) {
    const layersBefore = (stage: number): number => Math.round((stage * model.layers) / training.pp);
    this.program = new Program(grid.ranksOfStage(index));
    this.weights = weightsOf(model);
    this.tokens = training.microBatch * model.seq;
    this.activationBytes = this.tokens * model.hidden * VALUE_BYTES;
    this.layers = layersBefore(index + 1) - layersBefore(index);
    this.isFirst = index === 0;
    this.isLast = index === training.pp - 1;
  }

  step(): Program {
    const { pp, microBatches } = this.training;
    for (const { pass, batch } of turnsOfStage(this.index, { stages: pp, microBatches, chunks: 1 }))
      if (pass === 'forward') this.forward();
      else this.backward(batch === microBatches - 1);
    this.reduceBucket('dp', this.unreduced.dp);
    this.reduceBucket('edp', this.unreduced.edp);
    this.syncTiedWeights();
    if (this.training.optimizer === 'sharded')
      for (const { group, bytes } of this.buckets)
        this.callAside('allGather', group, values(Math.round((bytes * VALUE_BYTES) / GRADIENT_BYTES)));
    return this.program;
  }

  private forward(): void {
    if (!this.isFirst) this.transfer(this.index - 1, this.index);
    this.run('forward', () => [
      ...(this.isFirst ? this.leaveBlock(this.activationBytes) : []),
      ...repeated(this.layers, [...this.attention('forward'), ...this.feedForward('forward')]),
      ...(this.isLast ? this.loss() : []),
    ]);
    if (!this.isLast) this.transfer(this.index, this.index + 1);
  }

  private backward(isFinal: boolean): void {
    const { attention, mlp, embedding } = this.weights;
    const { experts, head } = this.model;
    const { ep, dp } = this.training;
    const reduces = isFinal && dp > 1;
    if (this.isLast) {
      this.run('output', () => [this.compute('backward', embedding), ...this.leaveBlock(this.activationBytes)]);
      if (reduces && (head === 'own' || !this.isFirst)) this.addGradients('dp', embedding);
    } else this.transfer(this.index + 1, this.index);
    if (reduces)
      for (let layer = 0; layer < this.layers; layer++) {
        this.run('feed-forward', () => this.feedForward('backward'));
        this.addGradients(ep > 1 ? 'edp' : 'dp', (mlp * experts) / ep);
        this.run('attention', () => this.attention('backward'));
        this.addGradients('dp', attention);
      }
    else
      this.run('backward', () =>
        repeated(this.layers, [...this.feedForward('backward'), ...this.attention('backward')]),
      );
    if (!this.isFirst) return this.transfer(this.index, this.index - 1);
    this.run('embedding', () => this.enterBlock('forward', this.activationBytes));
    if (reduces) this.addGradients('dp', embedding);
  }

  /** The cross entropy reduces a maximum, a logit and a sum for each token. */
  private loss(): Entry[] {
    const data = gradients(this.tokens * GRADIENT_BYTES);
    return [
      ...this.enterBlock('forward', this.activationBytes),
      this.compute('forward', this.weights.embedding),
      ...[{ ...data, op: 'max' as const }, data, data].flatMap((each) => this.call('allReduce', 'tp', each)),
    ];
  }

  private attention(pass: Pass): Entry[] {
    const { seq, hidden } = this.model;
    // The scores and their weighted sum are two products, of which a causal mask leaves half.
    const compute = this.compute(pass, this.weights.attention + seq * hidden);
    return [...this.enterBlock(pass, this.activationBytes), compute, ...this.leaveBlock(this.activationBytes)];
  }

  private feedForward(pass: Pass): Entry[] {
    const { topK } = this.model;
    const { ep, hotExpert } = this.training;
    const weights = this.weights.mlp * topK;
    const bytes = this.activationBytes * (ep > 1 ? topK : 1);
    const [hot, other] = expertShares(this.model, this.training);
    const isHot = (rank: number): boolean => this.grid.positionOf(rank, 'ep') === 0;
    const computes =
      hotExpert > 1
        ? [
            this.compute(pass, weights * hot * ep, 'hot', isHot),
            this.compute(pass, weights * other * ep, 'cool', (rank) => !isHot(rank)),
          ]
        : [this.compute(pass, weights)];
    return [
      this.route('dispatch'),
      this.enterBlock(pass, bytes),
      computes,
      this.leaveBlock(bytes),
      this.route('combine'),
    ].flat();
  }

  private route(matrix: 'dispatch' | 'combine'): Entry[] {
    if (this.training.hotExpert > 1) return this.call('allToAllV', 'ep', { matrix, dtype: 'bf16' });
    return this.call('allToAll', 'ep', values(routedBytes(this.model, this.training)));
  }

  /** With sequence parallelism a block gathers its input, and a backward pass gathers the saved input again too. */
  private enterBlock(pass: Pass, bytes: number): Entry[] {
    const gather = this.training.sequenceParallel ? this.call('allGather', 'tp', values(bytes)) : [];
    return range(WORK[pass]).flatMap(() => gather);
  }

  private leaveBlock(bytes: number): Entry[] {
    return this.call(this.training.sequenceParallel ? 'reduceScatter' : 'allReduce', 'tp', values(bytes));
  }

  private compute(pass: Pass, weights: number, name: string = 'stage', takesPart?: (rank: number) => boolean): Entry {
    const { tp, pp, tflops } = this.training;
    const computeUs = roundedUs((WORK[pass] * FLOPS_PER_WEIGHT * weights * this.tokens) / tp / (tflops * 1e6));
    const { ranks } = this.program;
    const group =
      takesPart || pp > 1 ? this.groupOf(name, () => [takesPart ? ranks.filter(takesPart) : ranks]) : undefined;
    return { computeUs, group, name: pass };
  }

  /** Gives no op for a group of one rank. */
  private call(collective: Collective, name: keyof typeof GROUP_AXES, data: Data): Entry[] {
    const { tp, ep, dp } = this.training;
    if ({ tp, ep, dp, edp: dp / ep }[name] === 1) return [];
    const group = this.groupOf(name, () => this.grid.listsAlong(GROUP_AXES[name], this.program.ranks));
    return [{ collective, group, ...data }];
  }

  private groupOf(name: string, lists: () => number[][]): string {
    const group = this.training.pp > 1 ? `${name}/${this.index}` : name;
    getOrInsert(this.grid.groups, group, lists);
    return group;
  }

  /** Adds ops that run one after another as one action, on the main stream or on `stream` beside it. */
  private run(name: string, make: () => Entry[], stream: string = MAIN_STREAM): void {
    const block = getOrInsert(this.blocks, name, () => ({ repeat: 1, ops: make() }));
    if (block.ops.length > 0) this.program.addOn(block, stream);
  }

  private callAside(collective: Collective, group: GradientGroup, data: Data): void {
    this.run(`${collective} ${group} ${data.bytes}`, () => this.call(collective, group, data), GRADIENT_STREAM);
  }

  /** A stage waits for what it receives, and not for what it sends. */
  private transfer(from: number, to: number): void {
    const { send, envelope } = this.grid.pairsBetween(from, to);
    const bytes = Math.round(this.activationBytes / (this.training.sequenceParallel ? this.training.tp : 1));
    const op = getOrInsert(this.sends, envelope.context, (): WorkloadOp => ({ send, bytes, dtype: 'bf16' }));
    this.program.addOn(op, from === this.index ? envelope.context : MAIN_STREAM, { envelope });
  }

  private addGradients(group: GradientGroup, weights: number): void {
    const { tp, bucketBytes } = this.training;
    this.unreduced[group] += Math.round(weights / tp) * GRADIENT_BYTES;
    while (this.unreduced[group] >= bucketBytes) this.reduceBucket(group, bucketBytes);
  }

  private reduceBucket(group: GradientGroup, bytes: number): void {
    if (bytes === 0) return;
    this.callAside(this.training.optimizer === 'sharded' ? 'reduceScatter' : 'allReduce', group, gradients(bytes));
    this.unreduced[group] -= bytes;
    this.buckets.push({ group, bytes });
  }

  /** The first and the last stage each hold a copy of tied weights, and add up their gradients. */
  private syncTiedWeights(): void {
    if (this.model.head !== 'tied' || this.isFirst === this.isLast) return;
    const group = 'embedding';
    getOrInsert(this.grid.groups, group, () => this.grid.listsOfEnds());
    const data = gradients(Math.round(this.weights.embedding / this.training.tp) * GRADIENT_BYTES);
    const envelope = { context: group, participants: 2 };
    this.program.addOn({ collective: 'allReduce', group, ...data }, GRADIENT_STREAM, { envelope });
  }
}
