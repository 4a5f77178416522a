// An allToAllV, whose ranks first pool their counts, and check that the two ends of every pair agree.
import { mismatchError } from '../membership/disagreement.js';
import type { FatalError } from '../membership/fault.js';
import { NegotiatedCall } from './negotiated-call.js';

/**
 * Each rank's row has what it sends to each rank, and then what it expects of each. Gives the count of each pair, sender
 * by sender, or else an error for the first pair whose two ends differ.
 */
function pairCounts(rows: Float64Array[], members: readonly number[], title: string): number[] | FatalError {
  const size = members.length;
  const counts: number[] = [];
  for (let from = 0; from < size; from++) {
    for (let to = 0; to < size; to++) {
      const sent = rows[from][to];
      const expected = rows[to][size + from];
      counts.push(sent);
      if (sent === expected) continue;
      const problem = `rank ${members[from]} sends ${sent} elements to rank ${members[to]}, which expects ${expected}`;
      return mismatchError(`ranks disagree on ${title}: ${problem}`, new Set([members[from], members[to]]));
    }
  }
  return counts;
}

export class AllToAllVCall extends NegotiatedCall {
  protected override begin(): void {
    const { spec, comm, plans, comparesSchedules } = this.prepared;
    this.gather([...spec.send.counts, ...spec.recv.counts], this.readyAt, (rows, time) => {
      const counts = pairCounts(rows, comm.members, this.title);
      if (Array.isArray(counts)) this.adopt(plans.forCounts(counts), time, comparesSchedules);
      else this.onDisagreed(counts);
    });
  }
}
