// Compares the ranks' signatures, of a call or of the job, and words the error if they differ.
import { ascending, groupBy, ranksHave } from '@hccl/base';
import type { Signature } from '@hccl/device';
import type { FatalError } from './fault.js';

const MAX_SIDES_SHOWN = 5;

/** The ranks that have one signature. */
interface Side {
  ranks: number[];
  signature: Signature;
}

export function mismatchError(message: string, ranks: Iterable<number>): FatalError {
  return { code: 'HCCL_E_PARA', diagnostic: 'EI0005', message, ranks: ascending(ranks) };
}

/** Smallest first. */
function sidesOf(byRank: ReadonlyMap<number, Signature>): Side[] {
  const groups = groupBy(ascending(byRank.keys()), (rank) => JSON.stringify(byRank.get(rank)));
  const sides = groups.map((ranks) => ({ ranks, signature: byRank.get(ranks[0])! }));
  return sides.sort((a, b) => a.ranks.length - b.ranks.length);
}

/** Blames those who differ from the largest side, or everyone on a tie. Undefined if all agree. */
export function disagreement(subject: string, byRank: ReadonlyMap<number, Signature>): FatalError | undefined {
  const sides = sidesOf(byRank);
  if (sides.length < 2) return undefined;
  const majority = sides.at(-1)!;
  const isTie = majority.ranks.length === sides.at(-2)!.ranks.length;
  const blamed = (isTie ? sides : sides.slice(0, -1)).flatMap(({ ranks }) => ranks);

  const keys = new Set(sides.flatMap(({ signature }) => Object.keys(signature)));
  const differing = [...keys].filter((key) => sides.some((side) => side.signature[key] !== majority.signature[key]));
  const describe = ({ ranks, signature }: Side): string => {
    const values = differing.filter((key) => key in signature).map((key) => `${key} ${signature[key]}`);
    return `${ranksHave(ranks)} ${values.join(', ') || `no ${differing.join(' or ')}`}`;
  };
  const shown = sides.length > MAX_SIDES_SHOWN ? [...sides.slice(0, MAX_SIDES_SHOWN - 1), majority] : sides;
  const { collective } = majority.signature;
  const name = collective && !differing.includes('collective') ? ` (${collective})` : '';
  return mismatchError(`ranks disagree on ${subject}${name}: ${shown.map(describe).join('; ')}`, blamed);
}

/** For a newcomer whose signature is not that of the survivors, however few those are. */
export function misfitError(
  rank: number,
  own: Signature,
  survivors: readonly number[],
  theirs: Signature,
): FatalError | undefined {
  const signatures = new Map(survivors.map((survivor) => [survivor, theirs])).set(rank, own);
  const error = disagreement('the job at grow', signatures);
  return error && { ...error, ranks: [rank] };
}
