import { groupBy, nameRanks } from '@hccl/base';
import * as z from 'zod/mini';
import type { Facts } from '../spec.js';

const ranks = z.array(z.uint32());

export const errorSchema = z.object({
  code: z.enum(['HCCL_E_PARA', 'HCCL_E_REMOTE', 'HCCL_E_TIMEOUT', 'HCCL_E_INTERNAL', 'HCCL_E_OOM']),
  diagnostic: z.nullable(z.string()),
  message: z.string(),
  /** The world ranks at fault. */
  ranks,
});

export const faultSchema = z.extend(errorSchema, {
  /** It fails this communicator, whoever is in it. */
  comm: z.nullable(z.number()),
  /** It fails every communicator that holds a rank at fault and is, or comes from, one of these. Null is any. */
  within: z.nullable(z.array(z.number())),
  /** Who must stay out of a `shrink`. */
  excludes: ranks,
  /** Set if the ranks at fault are no longer there. */
  gone: z.nullable(z.enum(['dead', 'silent', 'left'])),
});

export type FatalError = z.infer<typeof errorSchema>;
export type Fault = z.infer<typeof faultSchema>;
export type Absence = NonNullable<Fault['gone']>;

export function remoteFault(ranks: number[], message: string, rest: Partial<Fault> = {}): Fault {
  return {
    code: 'HCCL_E_REMOTE',
    diagnostic: null,
    message,
    ranks,
    comm: null,
    within: null,
    excludes: ranks,
    gone: null,
    ...rest,
  };
}

/** A rank has run out of something that a connection needs. */
export const shortageFault = (rank: number, shortage: string): Fault =>
  remoteFault([rank], `rank ${rank} cannot open a connection: ${shortage}`, { diagnostic: 'EI0007' });

/** Names those who differ from the largest group (everyone, on a tie), with the values on each side. */
export function disagreement(subject: string, byRank: Map<number, Facts>): FatalError | undefined {
  const groups = groupBy(
    [...byRank].sort(([a], [b]) => a - b),
    ([, facts]) => JSON.stringify(facts),
  );
  if (groups.length < 2) return undefined;
  groups.sort((a, b) => a.length - b.length);
  const tie = groups.at(-1)!.length === groups.at(-2)!.length;
  const versions = groups.map(([[, facts]]) => facts);
  const keys = [...new Set(versions.flatMap(Object.keys))];
  const differs = (key: string): boolean => versions.some((facts) => facts[key] !== versions[0][key]);
  const describe = (group: [number, Facts][]): string => {
    const [[, facts]] = group;
    const values = keys.filter((key) => differs(key) && facts[key] !== undefined).map((key) => `${key} ${facts[key]}`);
    return `${nameRanks(group.map(([rank]) => rank))} ${group.length === 1 ? 'has' : 'have'} ${values.join(', ')}`;
  };
  const shown = groups.length > 5 ? [...groups.slice(0, 4), groups.at(-1)!] : groups;
  const name = versions[0].collective && !differs('collective') ? ` (${versions[0].collective})` : '';
  return {
    code: 'HCCL_E_PARA',
    diagnostic: 'EI0005',
    message: `ranks disagree on ${subject}${name}: ${shown.map(describe).join('; ')}`,
    ranks: (tie ? groups : groups.slice(0, -1)).flatMap((group) => group.map(([rank]) => rank)).sort((a, b) => a - b),
  };
}
