// The header and rows of SimAI's text, which it has from ASTRA-sim. A row is a layer, with a compute and a call for its
// forward pass and for each of its two gradients.
import { linesOf, type Source } from '@hccl/files';
import { mustBe, plural, show } from '@hccl/base';
import { callNamed, type CollectiveOp } from '../workload-schema.js';
import { NS_PER_US, numberIn } from './megatron.js';

const CALL_WORDS = ['ALLREDUCE', 'ALLGATHER', 'REDUCESCATTER', 'ALLTOALL', 'BROADCAST'];
const ROW_FIELDS = 12;

/** `inner` is the neighbours that model_parallel_NPU_group counts, and `outer` one rank from each such group. */
export type Span = 'one' | 'inner' | 'outer' | 'all';

/** By policy, whom the calls of the forward pass and input gradient are among, and those of the weight gradient. */
export const POLICIES: Record<string, { tp: Span; dp: Span }> = {
  HYBRID_TRANSFORMER: { tp: 'inner', dp: 'outer' },
  HYBRID_TRANSFORMER_FWD_IN_BCKWD: { tp: 'inner', dp: 'outer' },
  HYBRID_DATA_MODEL: { tp: 'inner', dp: 'outer' },
  HYBRID_MODEL_DATA: { tp: 'outer', dp: 'inner' },
  HYBRID_DLRM: { tp: 'all', dp: 'all' },
  HYBRID_DLRM_ENHANCED: { tp: 'all', dp: 'all' },
  DATA: { tp: 'one', dp: 'all' },
  MICRO: { tp: 'one', dp: 'all' },
  MODEL: { tp: 'all', dp: 'one' },
  DISTRIBUTED_INFERENCE: { tp: 'all', dp: 'one' },
};
/** Each row then ends with a policy of its own. */
const BY_ROW = 'HYBRID_CUSTOMIZED';

export interface Phase {
  computeUs: number;
  call: (Pick<CollectiveOp, 'collective' | 'bytes'> & { group: 'tp' | 'dp' | 'ep' | 'dp_ep' }) | undefined;
}

export interface Layer {
  name: string;
  place: string;
  policy: string;
  forward: Phase;
  inputGradient: Phase;
  weightGradient: Phase;
}

export class Header {
  readonly policy: string;
  private readonly words: string[];

  constructor(
    private readonly source: Source,
    line: string,
    readonly place: string,
  ) {
    this.words = line.split(/[\s:]+/);
    [this.policy] = this.words;
  }

  /** What follows a key, with or without a colon, or the `nth` word after that. */
  number(key: string, nth: number = 0): number | undefined {
    const at = this.words.indexOf(key);
    return at < 0 ? undefined : Math.round(numberIn(this.source, this.place, key, this.words[at + 1 + nth] ?? ''));
  }

  /** SimAI takes a size of 0 for one that is not given. */
  size(key: string): number | undefined {
    return this.number(key) || undefined;
  }

  /** A key is followed by the length of the list, and then by its items. */
  list(key: string): Set<number> {
    const items = new Set<number>();
    for (let nth = this.number(key) ?? 0; nth > 0; nth--) items.add(this.number(key, nth)!);
    return items;
  }

  /** Of a DLRM. ASTRA-sim gives it with no key. */
  get lastBottomLayer(): number | undefined {
    if (!this.policy.includes('DLRM')) return undefined;
    return this.number(/^\d/.test(this.words[1] ?? '') ? this.policy : 'DLRM_LAST_BOTTOM_LAYER');
  }
}

function layerOf(source: Source, filePolicy: string, line: string, place: string): Layer {
  const fields = line.split(/\s+/);
  const needed = ROW_FIELDS + Number(filePolicy === BY_ROW);
  if (fields.length !== needed)
    throw source.refuse(`${place} has ${plural(fields.length, 'field')}, but a row has ${needed}`);
  const number = (at: number, what: string): number => numberIn(source, place, what, fields[at]);
  const phaseAt = (at: number, usual: 'tp' | 'dp'): Phase => {
    const computeUs = number(at, 'a compute time') / NS_PER_US;
    const [, word, suffix] = /^([A-Z]+)(?:_(EP|DP_EP))?$/.exec(fields[at + 1]) ?? [];
    if (word === 'NONE') return { computeUs, call: undefined };
    if (!CALL_WORDS.includes(word))
      throw source.refuse(
        `${place}: ${show(fields[at + 1])} is not one of NONE, ${CALL_WORDS.join(', ')}, with or without _EP or _DP_EP`,
      );
    const group = (suffix?.toLowerCase() as 'ep' | 'dp_ep' | undefined) ?? usual;
    const bytes = Math.round(number(at + 2, 'a size'));
    // AICB writes a size of 0 for a call that it takes to be hidden.
    return { computeUs, call: bytes > 0 ? { collective: callNamed(word)!, group, bytes } : undefined };
  };
  const policy = fields[ROW_FIELDS] ?? filePolicy;
  if (!Object.hasOwn(POLICIES, policy))
    throw source.refuse(`${place}: ${mustBe('its policy', policy, `one of ${Object.keys(POLICIES).join(', ')}`)}`);
  return {
    name: fields[0],
    place,
    policy,
    forward: phaseAt(2, 'tp'),
    inputGradient: phaseAt(5, 'tp'),
    weightGradient: phaseAt(8, 'dp'),
  };
}

export function parseSimai(source: Source, text: string): { header: Header; layers: Layer[] } {
  const lines = linesOf(source, text).map((line, i) => ({ line: line.trim(), place: `line ${i + 1}` }));
  const [first, count, ...rows] = lines.filter(({ line }) => line !== '');
  if (Number(count?.line) !== rows.length || rows.length === 0)
    throw source.refuse(
      `its second line must give the number of rows, which is ${rows.length}, but is ${show(count?.line ?? '')}. Was the file cut off?`,
    );
  const header = new Header(source, first.line, first.place);
  return { header, layers: rows.map(({ line, place }) => layerOf(source, header.policy, line, place)) };
}
