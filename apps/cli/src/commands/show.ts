// `hccl show`: prints a schedule step by step, even one that fails its proof. It starts no process.
import { badArgument } from '@hccl/base';
import { clusterOf, jsonOfShown, SHOW_FLAGS, showCall, text } from '@hccl/model';
import { JSON_FLAG, parseFlags } from '../flags.js';
import { outputFileOf } from '../output-files.js';
import { printJson } from '../output.js';
import { MAX_RANKS_DRAWN } from '../report/data.js';
import { writeScheduleReport } from '../report/schedule-report.js';
import { describeShown } from '../show/text.js';
import { ON_STDERR } from '../tagged-output.js';

const FLAGS = {
  ...SHOW_FLAGS,
  ...JSON_FLAG,
  report: text('also draw the schedule, and the timeline of each link, in this HTML file'),
};

export default async function show(args: string[]): Promise<number> {
  const flags = await parseFlags(args, 'show COLLECTIVE CLUSTER [--algo NAME] [OPTIONS]', FLAGS);
  const reportFile = outputFileOf(flags, 'report');
  const drawn = reportFile ? clusterOf(flags).table.topology.length : 0;
  if (drawn > MAX_RANKS_DRAWN)
    throw badArgument(`the limit for drawing a schedule is ${MAX_RANKS_DRAWN} ranks, and this cluster has ${drawn}`);
  const { shown, table, network } = await showCall(flags, ON_STDERR);
  if (flags.has('json')) printJson(jsonOfShown(shown));
  else console.log(describeShown(shown).join('\n'));
  if (reportFile) await writeScheduleReport(reportFile, shown, table, network);
  return shown.flaw ? 1 : 0;
}
