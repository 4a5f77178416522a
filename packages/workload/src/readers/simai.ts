// Reads SimAI's text. A row is a layer, with a compute and a call for its forward pass and for each of its two gradients.
import { linesOf, type Source } from '@hccl/files';
import { getOrInsert, plural, range, show } from '@hccl/base';
import { GROUP_AXES } from '../grid.js';
import { interleave } from '../interleave.js';
import { Program } from '../program.js';
import { checkRankCount, checkWorkload } from '../workload-checks.js';
import { callNamed, type CollectiveOp } from '../workload-schema.js';
import { MAIN_STREAM, type Workload } from '../workload.js';
import { MEGATRON_ORDER, megatronGrid, NS_PER_US, numberIn } from './megatron.js';

const CALL_WORDS = ['ALLREDUCE', 'ALLGATHER', 'REDUCESCATTER', 'ALLTOALL', 'BROADCAST'];

const { edp, ...SAME_NAMES } = GROUP_AXES;
const GROUP_AXES_BY_NAME = { ...SAME_NAMES, dp_ep: edp };
type SimaiGroup = keyof typeof GROUP_AXES_BY_NAME;

const ROW_FIELDS = 12;
const GRADIENT_STREAM = 'gradients';

interface Phase {
  computeUs: number;
  call: (CollectiveOp & { group: SimaiGroup }) | undefined;
}

interface Layer {
  name: string;
  forward: Phase;
  inputGradient: Phase;
  weightGradient: Phase;
}

export const isSimai = (head: string): boolean => /^\s*(HYBRID_\w+|MICRO|DATA|MODEL)\s/.test(head);

function layerOf(source: Source, fields: string[], place: string): Layer {
  if (fields.length !== ROW_FIELDS)
    throw source.refuse(`${place} has ${plural(fields.length, 'field')}, but a row has ${ROW_FIELDS}`);
  const number = (at: number, what: string): number => numberIn(source, place, what, fields[at]);
  const phaseAt = (at: number, usual: SimaiGroup): Phase => {
    const computeUs = number(at, 'a compute time') / NS_PER_US;
    const [word, ...suffix] = fields[at + 1].split('_');
    if (word === 'NONE') return { computeUs, call: undefined };
    const collective = CALL_WORDS.includes(word) && callNamed(word);
    const group = suffix.join('_').toLowerCase() || usual;
    if (!collective || !Object.hasOwn(GROUP_AXES_BY_NAME, group))
      throw source.refuse(
        `${place}: ${show(fields[at + 1])} is not one of NONE, ${CALL_WORDS.join(', ')}, with or without _EP or _DP_EP`,
      );
    return { computeUs, call: { collective, group: group as SimaiGroup, bytes: Math.round(number(at + 2, 'a size')) } };
  };
  return {
    name: fields[0],
    forward: phaseAt(2, 'tp'),
    inputGradient: phaseAt(5, 'tp'),
    weightGradient: phaseAt(8, 'dp'),
  };
}

export function readSimai(source: Source, text: string, clusterRanks: number | undefined): Workload {
  const lines = linesOf(source, text).map((line, i) => ({ line: line.trim(), place: `line ${i + 1}` }));
  const [header, count, ...rows] = lines.filter(({ line }) => line !== '');
  if (Number(count?.line) !== rows.length || rows.length === 0)
    throw source.refuse(
      `its second line must give the number of rows, which is ${rows.length}, but is ${show(count?.line ?? '')}. Was the file cut off?`,
    );
  const valueOf = (key: string): number | undefined =>
    Number(new RegExp(`\\s${key}:\\s*(\\d+)`).exec(header.line)?.[1]) || undefined;
  const ranks = valueOf('all_gpus') ?? clusterRanks;
  checkRankCount(source, ranks);
  const pp = valueOf('pp') ?? 1;
  const isMicro = header.line.startsWith('MICRO');
  const tp = valueOf('model_parallel_NPU_group') ?? (header.line.startsWith('MODEL') ? ranks : 1);
  const grid = megatronGrid(source, ranks, { tp, ep: valueOf('ep') ?? 1, pp });
  const layers = rows.map(({ line, place }) => layerOf(source, line.split(/\s+/), place));

  const program = new Program(range(ranks));
  const add = (name: string, { computeUs, call }: Phase, isAside: boolean): void => {
    if (computeUs > 0) program.add({ computeUs, name });
    if (!call) return;
    getOrInsert(grid.groups, call.group, () => grid.listsAlong(GROUP_AXES_BY_NAME[call.group]));
    program.addOn({ ...call, name }, isAside ? GRADIENT_STREAM : MAIN_STREAM);
  };
  for (const { name, forward } of layers) add(name, forward, false);
  for (const { name, inputGradient, weightGradient } of layers.toReversed()) {
    add(name, inputGradient, false);
    add(name, weightGradient, !isMicro);
  }
  const assumptions = [
    "It is SimAI's rows forwards and then backwards, with times in nanoseconds. The weight gradients' calls overlap what follows, and update times are left out.",
    MEGATRON_ORDER,
    ...(valueOf('all_gpus')
      ? []
      : [`The file does not say how many ranks there are, so it has the cluster's ${ranks}.`]),
    ...(pp > 1 ? [`The file has no sends between its ${pp} stages, so all run side by side, with no bubble.`] : []),
    ...(valueOf('checkpoints') ? ['Its checkpoints are not recomputed.'] : []),
  ];
  return checkWorkload(source, { ranks, assumptions, groups: grid.groups, entries: interleave(source, [program]) });
}
