import { ascending } from '@hccl/base';
import type { FatalError } from '../membership/fault.js';

/**
 * Reads the counts of an allToAllV. Each rank's row has what it sends to each, and then what it expects of each. Gives
 * the count of each pair, sender by sender, or else the first pair whose two ends differ.
 */
export function pairCounts(rows: Float64Array[], members: readonly number[], title: string): number[] | FatalError {
  const size = members.length;
  const counts: number[] = [];
  for (let from = 0; from < size; from++) {
    for (let to = 0; to < size; to++) {
      const [sent, expected] = [rows[from][to], rows[to][size + from]];
      counts.push(sent);
      if (sent === expected) continue;
      return {
        code: 'HCCL_E_PARA',
        diagnostic: 'EI0005',
        message: `ranks disagree on ${title}: rank ${members[from]} sends ${sent} elements to rank ${members[to]}, which expects ${expected}`,
        ranks: ascending(new Set([members[from], members[to]])),
      };
    }
  }
  return counts;
}
