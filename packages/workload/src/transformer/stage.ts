// What one pipeline stage does in a training step, with the calls that Megatron makes.
import { getOrInsert, range } from '@hccl/base';
import type { Collective } from '@hccl/schedule';
import type { Grid } from '../grid.js';
import { Program, roundedUs, type ActionOptions } from '../program.js';
import { MAIN_STREAM, type CollectiveOp, type Workload } from '../workload.js';
import { weightsOf, type Transformer, type Weights } from './models.js';
import { GRADIENT_BYTES, VALUE_BYTES, type Training } from './training.js';

type Pass = 'forward' | 'backward';

/** A backward pass works out two gradients for each product of the forward pass. */
const WORK: Record<Pass, number> = { forward: 1, backward: 2 };
const FLOPS_PER_WEIGHT = 2;
const GRADIENT_STREAM = 'gradients';
/** The cross entropy reduces a maximum, a logit and a sum for each token. */
const LOSS_REDUCTIONS = 3;

/** The axes that each group runs along. `edp` has the ranks that hold the same experts. */
const GROUP_AXES = { tp: ['tp'], ep: ['ep'], dp: ['ep', 'dp'], edp: ['dp'] };
type GroupName = keyof typeof GROUP_AXES;
type GradientGroup = 'dp' | 'edp';

/** What the stages of one step have in common. They add the groups that they use. */
export interface StepContext {
  model: Transformer;
  training: Training;
  grid: Grid;
  groups: Workload['groups'];
}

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
  readonly program: Program;
  private readonly model: Transformer;
  private readonly training: Training;
  private readonly weights: Weights;
  private readonly tokens: number;
  private readonly activationBytes: number;
  private readonly layers: number;
  private readonly isFirst: boolean;
  private readonly isLast: boolean;
  /** The bytes of gradients that are ready and not yet reduced, and the buckets that have been. */
  private readonly unreduced = { dp: 0, edp: 0 };
  private readonly buckets: { group: GradientGroup; bytes: number }[] = [];

  constructor(
    private readonly context: StepContext,
    private readonly index: number,
  ) {
    const { model, training, grid } = context;
    const layersBefore = (stage: number): number => Math.round((stage * model.layers) / training.pp);
    this.program = new Program(grid.ranksAt('pp', index));
    this.model = model;
    this.training = training;
    this.weights = weightsOf(model);
    this.tokens = training.microBatch * model.seq;
    this.activationBytes = this.tokens * model.hidden * VALUE_BYTES;
    this.layers = layersBefore(index + 1) - layersBefore(index);
    this.isFirst = index === 0;
    this.isLast = index === training.pp - 1;
  }

  /** In the 1F1B schedule: forward passes until the pipeline is full, and then one of each in turn. */
  addStep(): void {
    const { pp, microBatches } = this.training;
    const warmUp = Math.min(pp - this.index - 1, microBatches);
    for (let batch = 0; batch < warmUp; batch++) this.forward();
    for (let batch = 0; batch < microBatches; batch++) {
      if (warmUp + batch < microBatches) this.forward();
      this.backward(batch === microBatches - 1);
    }
    this.reduceBucket('dp', this.unreduced.dp);
    this.reduceBucket('edp', this.unreduced.edp);
    this.syncTiedWeights();
    if (this.training.optimizer === 'sharded') this.gatherWeights();
  }

  private forward(): void {
    if (this.isFirst) this.leaveBlock(this.activationBytes);
    else this.transfer(this.index - 1, this.index);
    for (let layer = 0; layer < this.layers; layer++) {
      this.attention('forward');
      this.feedForward('forward');
    }
    if (!this.isLast) return this.transfer(this.index, this.index + 1);
    if (this.training.sequenceParallel) this.call('allGather', 'tp', { bytes: this.activationBytes });
    this.compute('forward', this.weights.embedding);
    for (let i = 0; i < LOSS_REDUCTIONS; i++) this.call('allReduce', 'tp', { bytes: this.tokens * GRADIENT_BYTES });
  }

  private backward(isFinal: boolean): void {
    const { attention, mlp, embedding } = this.weights;
    const { experts, head } = this.model;
    const onGradients = (group: GradientGroup, weights: number): void => {
      if (isFinal) this.addGradients(group, weights);
    };
    if (this.isLast) {
      this.compute('backward', embedding);
      this.leaveBlock(this.activationBytes);
      if (head === 'own' || !this.isFirst) onGradients('dp', embedding);
    } else this.transfer(this.index + 1, this.index);
    for (let layer = 0; layer < this.layers; layer++) {
      this.feedForward('backward');
      onGradients(this.training.ep > 1 ? 'edp' : 'dp', (mlp * experts) / this.training.ep);
      this.attention('backward');
      onGradients('dp', attention);
    }
    if (!this.isFirst) return this.transfer(this.index, this.index - 1);
    if (this.training.sequenceParallel) this.call('allGather', 'tp', { bytes: this.activationBytes });
    onGradients('dp', embedding);
  }

  private attention(pass: Pass): void {
    const { seq, hidden } = this.model;
    this.enterBlock(pass, this.activationBytes);
    // The scores and their weighted sum are two products, of which a causal mask leaves half.
    this.compute(pass, this.weights.attention + seq * hidden);
    this.leaveBlock(this.activationBytes);
  }

  private feedForward(pass: Pass): void {
    const { topK } = this.model;
    const { ep, hotExpert } = this.training;
    const weights = this.weights.mlp * topK;
    const bytes = this.activationBytes * (ep > 1 ? topK : 1);
    this.route('dispatch');
    this.enterBlock(pass, bytes);
    if (hotExpert > 1) {
      const [hot, other] = expertShares(this.model, this.training);
      this.compute(pass, weights * hot * ep, 'hot', (rank) => this.context.grid.positionOf(rank, 'ep') === 0);
      this.compute(pass, weights * other * ep, 'cool', (rank) => this.context.grid.positionOf(rank, 'ep') > 0);
    } else this.compute(pass, weights);
    this.leaveBlock(bytes);
    this.route('combine');
  }

  private route(matrix: 'dispatch' | 'combine'): void {
    if (this.training.hotExpert > 1) this.call('allToAllV', 'ep', { matrix });
    else this.call('allToAll', 'ep', { bytes: routedBytes(this.model, this.training) });
  }

  /** With sequence parallelism a block gathers its input, and a backward pass gathers the saved input again too. */
  private enterBlock(pass: Pass, bytes: number): void {
    if (this.training.sequenceParallel) for (let i = 0; i < WORK[pass]; i++) this.call('allGather', 'tp', { bytes });
  }

  private leaveBlock(bytes: number): void {
    this.call(this.training.sequenceParallel ? 'reduceScatter' : 'allReduce', 'tp', { bytes });
  }

  private compute(pass: Pass, weights: number, name: string = 'stage', takesPart?: (rank: number) => boolean): void {
    const { tp, pp, tflops } = this.training;
    const computeUs = roundedUs((WORK[pass] * FLOPS_PER_WEIGHT * weights * this.tokens) / tp / (tflops * 1e6));
    const { ranks } = this.program;
    const group =
      takesPart || pp > 1 ? this.groupOf(name, () => [takesPart ? ranks.filter(takesPart) : ranks]) : undefined;
    this.program.add({ computeUs, group, name: pass });
  }

  private call(
    collective: Collective,
    name: GroupName,
    size: Pick<CollectiveOp, 'bytes' | 'matrix'>,
    options?: ActionOptions,
  ): void {
    const { tp, ep, dp } = this.training;
    if ({ tp, ep, dp, edp: dp / ep }[name] === 1) return;
    const group = this.groupOf(name, () => this.context.grid.listsAlong(GROUP_AXES[name], this.program.ranks));
    this.program.add({ collective, group, ...size }, options);
  }

  private groupOf(name: string, lists: () => number[][]): string {
    const group = this.training.pp > 1 ? `${name}/${this.index}` : name;
    getOrInsert(this.context.groups, group, lists);
    return group;
  }

  /** A stage waits for what it receives, and not for what it sends.  */
  private transfer(from: number, to: number): void {
    const send = this.context.grid.pairsBetween('pp', from, to);
    const bytes = Math.round(this.activationBytes / (this.training.sequenceParallel ? this.training.tp : 1));
    const channel = `stage ${from} to ${to}`;
    const aside = from === this.index && { stream: channel, after: this.program.lastOn(MAIN_STREAM) };
    this.program.add({ send, bytes }, { meeting: { channel, parties: 2 }, ...aside });
  }

  private addGradients(group: GradientGroup, weights: number): void {
    const { tp, bucketBytes } = this.training;
    this.unreduced[group] += Math.round(weights / tp) * GRADIENT_BYTES;
    while (this.training.dp > 1 && this.unreduced[group] >= bucketBytes) this.reduceBucket(group, bucketBytes);
  }

  private reduceBucket(group: GradientGroup, bytes: number): void {
    if (bytes === 0) return;
    const collective = this.training.optimizer === 'sharded' ? 'reduceScatter' : 'allReduce';
    this.call(collective, group, { bytes }, { stream: GRADIENT_STREAM, after: this.program.lastOn(MAIN_STREAM) });
    this.unreduced[group] -= bytes;
    this.buckets.push({ group, bytes });
  }

  /** The first and the last stage each hold a copy of tied weights, and add up their gradients. */
  private syncTiedWeights(): void {
    const { grid, groups } = this.context;
    if (this.model.head !== 'tied' || this.isFirst === this.isLast) return;
    const group = 'embedding';
    groups.set(
      group,
      grid.listsAlong(['pp']).map((list) => [list[0], list.at(-1)!]),
    );
    const bytes = Math.round(this.weights.embedding / this.training.tp) * GRADIENT_BYTES;
    this.program.add(
      { collective: 'allReduce', group, bytes },
      { stream: GRADIENT_STREAM, after: this.program.lastOn(MAIN_STREAM), meeting: { channel: group, parties: 2 } },
    );
  }

  private gatherWeights(): void {
    for (const { group, bytes } of this.buckets) {
      const size = { bytes: Math.round((bytes * VALUE_BYTES) / GRADIENT_BYTES) };
      this.call('allGather', group, size, { stream: GRADIENT_STREAM, after: this.program.lastOn(MAIN_STREAM) });
    }
  }
}
