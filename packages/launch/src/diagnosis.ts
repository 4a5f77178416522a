// Words what went wrong with a job's processes, once for the whole job.
import { groupBy, nameRanks } from '@hccl/base';
import type { Exit, RankProcess } from './rank-process.js';

export const describeExit = ({ code, signal }: Exit): string =>
  signal ? `killed by ${signal}` : `exited with status ${code}`;

export const ranksOf = (group: RankProcess[]): string => nameRanks(group.map((each) => each.rank));

/** One account of what went wrong, for the whole job. `failed` is in the order in which they ended. */
export function diagnose(failed: RankProcess[], stopped: RankProcess[]): string[] {
  const silent = failed.filter(({ report }) => !report.error);
  const reporters = failed.filter(({ report }) => report.error);
  const lines = groupBy(silent, (each) => describeExit(each.exit!)).map((group) => {
    const verb = !group[0].exit!.signal ? '' : group.length > 1 ? 'were ' : 'was ';
    return `${ranksOf(group)} ${verb}${describeExit(group[0].exit!)}`;
  });
  // A device thread that runs out of heap cannot tell its peers, so only its own rank knows that it crashed.
  const errors = reporters.map(({ report }) => report.error!);
  const cause = errors.find(({ code }) => code === 'HCCL_E_INTERNAL') ?? errors[0];
  if (cause) {
    lines.push(`${[cause.code, cause.diagnostic].filter(Boolean).join(' ')}: ${cause.message}`);
    lines.push(`the job's error ended ${ranksOf(reporters)}`);
  }
  if (stopped.length > 0) lines.push(`stopped ${ranksOf(stopped)}`);
  return lines;
}
