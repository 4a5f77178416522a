// Parses HCCL_ALGO, which is one of our names or a text in either of HCCL's grammars.
import { badSetting, type HcclError, show } from '@hccl/base';
import { oursForTemplate, parseExecutors } from './algo-executors.js';

/** An algorithm for each level, innermost first. Undefined is automatic. */
export type Levels = (string | undefined)[];

/** What HCCL_ALGO asks for: one of our names, or levels by HCCL's name for an operator (`*` for all). */
export interface AlgoSetting {
  name?: string;
  levels: Record<string, Levels>;
}

/** HCCL's name for each of ours that it has. */
export const HCCL_NAMES: Readonly<Record<string, string>> = {
  ring: 'ring',
  rhd: 'H-D_R',
  nhr: 'NHR',
  nb: 'NB',
  ahc: 'AHC',
  pipeline: 'pipeline',
  pairwise: 'pairwise',
  mesh: 'fullmesh',
};

const STAND_INS = new Map([
  ['NHR_V1', 'nhr'],
  ['AHC_BROKE', 'ahc'],
]);

const WORDS = new Map<string, string | undefined>([
  ['NA', undefined],
  ['null', undefined],
  ...Object.entries(HCCL_NAMES).map(([ours, theirs]): [string, string] => [theirs, ours]),
  ...STAND_INS,
]);

const OPERATORS =
  'allreduce allgather reducescatter broadcast reduce scatter alltoall gather send receive sendrecv'.split(' ');

export function parseAlgoSetting(setting: string, warn: (message: string) => void): AlgoSetting {
  const text = setting.replace(/\s/g, '');
  if (text === '' || text === 'auto') return { levels: {} };
  const refuse = (problem: string): HcclError => badSetting(`HCCL_ALGO is ${show(setting)}: ${problem}`);
  if (text.length > 1600) throw refuse('it is longer than 1600 characters');
  if (!/[:;=/{}()]/.test(text)) return { name: oursForTemplate(text) ?? text, levels: {} };
  if (!/level\d:/.test(text)) return { levels: parseExecutors(text, refuse, warn) };

  const parseLevels = (part: string, perOperator: boolean): Levels => {
    const levels: Levels = [undefined, undefined, undefined, undefined];
    const seen = new Set<string>();
    for (const item of part.split(';')) {
      const [, level, word] = /^level([0-3]):([^:]*)$/.exec(item) ?? [];
      if (item === '') throw refuse('a separator has nothing beside it');
      if (level === undefined) throw refuse(`${show(item)} is not like level1:ring, with level0 to level3`);
      if (seen.has(level)) throw refuse(`level${level} is given twice`);
      if (!WORDS.has(word)) throw refuse(`${show(word)} is not one of ${[...WORDS.keys()].join(', ')}`);
      if (perOperator && item === 'level0:null') throw refuse('level0:null is not allowed for a single operator');
      if (STAND_INS.has(word)) warn(`HCCL_ALGO: ${word} runs as ${STAND_INS.get(word)}`);
      seen.add(level);
      levels[Number(level)] = WORDS.get(word);
    }
    return levels.slice(0, 3);
  };

  const parts = text.split('/');
  if (parts.includes('')) throw refuse('a separator has nothing beside it');
  const global = parts.filter((part) => !part.includes('='));
  if (global.length === 1 && parts.length === 1) return { levels: { '*': parseLevels(text, false) } };
  if (global.length > 0) throw refuse(`${show(global[0])} names no operator, so it must be the only part`);
  const levels: Record<string, Levels> = {};
  for (const part of parts) {
    const operator = part.slice(0, part.indexOf('='));
    if (!OPERATORS.includes(operator)) throw refuse(`${show(operator)} is not one of ${OPERATORS.join(', ')}`);
    if (operator in levels) throw refuse(`${operator} is given twice`);
    levels[operator] = parseLevels(part.slice(operator.length + 1), true);
  }
  return { levels };
}

/** A text that is the same for settings that mean the same. Undefined if the setting leaves all to `auto`. */
export function describeAlgoSetting({ name, levels }: AlgoSetting): string | undefined {
  const byOperator = Object.entries(levels).sort();
  return name ?? (byOperator.length > 0 ? JSON.stringify(byOperator) : undefined);
}
