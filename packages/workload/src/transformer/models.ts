// The sizes of a transformer, and those of some well-known ones, as their makers published them.

export interface Transformer {
  layers: number;
  hidden: number;
  /** The width of the feed-forward block, or of one expert. */
  ffn: number;
  heads: number;
  kvHeads: number;
  vocab: number;
  /** Tokens in a sequence. */
  seq: number;
  /** A gated feed-forward block has three matrices, and a plain one two. */
  mlp: 'gated' | 'plain';
  /** Whether the output layer has the weights of the embedding, or its own. */
  head: 'tied' | 'own';
  /** 1 in a dense model. Each token goes to `topK` of them. */
  experts: number;
  topK: number;
}

const LLAMA_STYLE = { mlp: 'gated', head: 'own', vocab: 32_000, experts: 1, topK: 1 } as const;
const GPT_STYLE = { mlp: 'plain', head: 'tied', vocab: 50_257, seq: 2048, experts: 1, topK: 1 } as const;
const LLAMA_3 = { ...LLAMA_STYLE, vocab: 128_256, kvHeads: 8, seq: 8192 };

export const MODELS: Readonly<Record<string, Transformer>> = {
  'llama-7b': { ...LLAMA_STYLE, layers: 32, hidden: 4096, ffn: 11_008, heads: 32, kvHeads: 32, seq: 2048 },
  'llama2-70b': { ...LLAMA_STYLE, layers: 80, hidden: 8192, ffn: 28_672, heads: 64, kvHeads: 8, seq: 4096 },
  'llama3-8b': { ...LLAMA_3, layers: 32, hidden: 4096, ffn: 14_336, heads: 32 },
  'llama3-70b': { ...LLAMA_3, layers: 80, hidden: 8192, ffn: 28_672, heads: 64 },
  'llama3-405b': { ...LLAMA_3, layers: 126, hidden: 16_384, ffn: 53_248, heads: 128 },
  'gpt3-175b': { ...GPT_STYLE, layers: 96, hidden: 12_288, ffn: 49_152, heads: 96, kvHeads: 96 },
  'mixtral-8x7b': {
    ...LLAMA_STYLE,
    layers: 32,
    hidden: 4096,
    ffn: 14_336,
    heads: 32,
    kvHeads: 8,
    seq: 4096,
    experts: 8,
    topK: 2,
  },
};

/** How many weights each part has, before it is divided among ranks. Norms and biases are too few to count. */
export interface Weights {
  attention: number;
  /** Of the feed-forward block, or of one expert. */
  mlp: number;
  embedding: number;
}

export function weightsOf({ hidden, ffn, heads, kvHeads, vocab, mlp }: Transformer): Weights {
  return {
    attention: 2 * hidden * hidden * (1 + kvHeads / heads),
    mlp: (mlp === 'gated' ? 3 : 2) * hidden * ffn,
    embedding: vocab * hidden,
  };
}

export function parametersOf(model: Transformer): number {
  const { attention, mlp, embedding } = weightsOf(model);
  return model.layers * (attention + model.experts * mlp) + (model.head === 'tied' ? 1 : 2) * embedding;
}
