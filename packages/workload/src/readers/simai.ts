// Reads SimAI's and ASTRA-sim's text, whose rows run forwards and then backwards.
import type { Source } from '@hccl/files';
import { GROUP_AXES } from '../grid.js';
import { checkRankCount } from '../workload-checks.js';
import type { Workload } from '../workload.js';
import { type Layout, MEGATRON_ORDER, megatronGrid, ranksOfCluster } from './megatron.js';
import { backwardOf, forwardOf, type LayerWork, pipelineOf } from './simai-pipeline.js';
import { type Header, type Layer, parseSimai, type Phase, POLICIES, type Span } from './simai-rows.js';
import { checkPipeline, stagesLike, type Work, workloadOfStages } from './stages.js';

const GRADIENT_STREAM = 'gradients';
const EMBEDDING_STREAM = 'embedding';
const TP_KEY = 'model_parallel_NPU_group';

const SPAN_AXES: Record<Span, string[]> = { one: [], inner: ['tp'], outer: GROUP_AXES.dp, all: ['tp', 'ep', 'dp'] };

export const isSimai = (head: string): boolean =>
  /^\s*(HYBRID_\w+|MICRO|DATA|MODEL|DISTRIBUTED_INFERENCE)\s/.test(head);

const epOf = (header: Header): number | undefined => header.size('ep') ?? header.size('expert_parallel_npu_group');

function layoutOf(source: Source, header: Header, clusterRanks: number | undefined): Layout {
  const ranks = header.size('all_gpus') ?? clusterRanks;
  checkRankCount(source, ranks);
  const [tp, ep, pp] = [header.size(TP_KEY) ?? 1, epOf(header) ?? 1, header.size('pp') ?? 1];
  // In inference, experts are often spread over more ranks than DP has.
  const spansTp = ep > ranks / (tp * pp) && ep % tp === 0 && ranks % (ep * pp) === 0;
  return {
    grid: megatronGrid(source, ranks, { tp, ep: spansTp ? ep / tp : ep, pp }),
    axes: new Map(Object.entries({ ep: spansTp ? ['tp', 'ep'] : GROUP_AXES.ep, dp_ep: GROUP_AXES.edp })),
    assumptions: [
      MEGATRON_ORDER,
      ...(spansTp ? [`EP ${ep} is more than DP, so an EP group is ${ep} neighbouring ranks.`] : []),
      ...(header.size('all_gpus') ? [] : [ranksOfCluster(ranks)]),
    ],
  };
}

class LayerReader {
  constructor(
    private readonly source: Source,
    private readonly header: Header,
    private readonly layout: Layout,
  ) {}

  read(layers: Layer[]): LayerWork[] {
    // A micro-benchmark times its calls one at a time.
    const gradients = this.header.policy === 'MICRO' ? undefined : GRADIENT_STREAM;
    const works = layers.map((layer) => ({
      kind: [layer.name, layer.forward.call?.collective, layer.forward.call?.group].join(),
      forward: this.workOf(layer, layer.forward),
      backward: [...this.workOf(layer, layer.inputGradient), ...this.workOf(layer, layer.weightGradient, gradients)],
    }));
    this.overlapEmbedding(layers, works);
    this.recompute(works);
    return works;
  }

  private workOf(layer: Layer, { computeUs, call }: Phase, stream?: string): Work[] {
    const { name, place } = layer;
    return [
      ...(computeUs > 0 ? [{ op: { computeUs, name } }] : []),
      ...(call ? [{ op: { ...call, group: this.groupOf(layer, call.group), name }, place, stream }] : []),
    ];
  }

  private groupOf({ policy, place }: Layer, group: NonNullable<Phase['call']>['group']): string {
    const { header, source } = this;
    const lacks = (key: string): Error =>
      source.refuse(
        `${place} has a call in a group whose size the file does not give: add "${key}: N" to ${header.place}`,
      );
    if (group === 'ep' || group === 'dp_ep') {
      if (!epOf(header)) throw lacks('ep');
      return group;
    }
    const span = POLICIES[policy][group];
    if ((span === 'inner' || (span === 'outer' && group === 'tp')) && !header.size(TP_KEY)) throw lacks(TP_KEY);
    const name = policy === header.policy ? group : `${group}/${span}`;
    this.layout.axes.set(name, SPAN_AXES[span]);
    return name;
  }

  /** A DLRM's first row is its embedding, whose calls run beside the bottom layers. The top layers need both. */
  private overlapEmbedding([embedding]: Layer[], works: LayerWork[]): void {
    const firstTop = works[(this.header.lastBottomLayer ?? Infinity) + 1];
    if (!firstTop) return;
    const [first] = works;
    const wait: Work = { op: { computeUs: 0 }, waitsFor: EMBEDDING_STREAM };
    const { inputGradient, weightGradient } = embedding;
    first.forward = this.workOf(embedding, embedding.forward, EMBEDDING_STREAM);
    firstTop.forward.unshift(wait);
    firstTop.backward.push(...this.workOf(embedding, { ...inputGradient, computeUs: 0 }, EMBEDDING_STREAM));
    first.backward = [
      wait,
      ...this.workOf(embedding, { ...inputGradient, call: undefined }),
      ...this.workOf(embedding, weightGradient, GRADIENT_STREAM),
    ];
  }

  /** Before the backward pass of a row in checkpoint_initiates, the rows since the last checkpoint run forwards again. */
  private recompute(works: LayerWork[]): void {
    const [checkpoints, initiates] = ['checkpoints', 'checkpoint_initiates'].map((key) => this.header.list(key));
    let since: LayerWork[] = [];
    works.forEach((work, row) => {
      if (checkpoints.has(row)) since = [];
      if (initiates.has(row)) work.backward = [...forwardOf(since.splice(0)), ...work.backward];
      since.push(work);
    });
  }
}

export function readSimai(source: Source, text: string, clusterRanks: number | undefined): Workload {
  const { header, layers } = parseSimai(source, text);
  const layout = layoutOf(source, header, clusterRanks);
  const works = new LayerReader(source, header, layout).read(layers);
  const [pp = 1, ga, vpp = 1, sendBytes = 0] = ['pp', 'ga', 'vpp', 'pp_comm'].map((key) => header.size(key));
  if (pp > 1 && ga) checkPipeline(source, { stages: pp, microBatches: ga, chunks: 1 });
  const pipeline = pp > 1 && ga ? pipelineOf(works, { pp, ga, vpp, sendBytes }) : undefined;
  const stages = pipeline ? stagesLike(source, pipeline.pattern) : [[...forwardOf(works), ...backwardOf(works)]];
  return workloadOfStages(source, layout, stages, [
    "It is SimAI's rows forwards and then backwards, with times in nanoseconds. The weight gradients' calls overlap what follows, and update times are left out.",
    ...(pipeline?.assumptions ?? []),
    ...(pp > 1 && !ga
      ? [`The file has no ga, so its ${pp} stages run side by side, with no sends and no bubble.`]
      : []),
  ]);
}
