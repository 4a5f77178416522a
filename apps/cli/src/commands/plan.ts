// `hccl plan`: predicts each algorithm for a call, and explains the choice. It starts no process.
import { PLAN_FLAGS, planCall, text } from '@hccl/model';
import { JSON_FLAG, parseFlags } from '../flags.js';
import { outputFileOf } from '../output-files.js';
import { printJson } from '../output.js';
import { describePlans } from '../plan-text.js';
import { writePlanReport } from '../report/plan-report.js';
import { ON_STDERR } from '../tagged-output.js';

const FLAGS = { ...PLAN_FLAGS, ...JSON_FLAG, report: text('also write a page of charts to this HTML file') };

export default async function plan(args: string[]): Promise<number> {
  const flags = await parseFlags(args, 'plan COLLECTIVE CLUSTER (--bytes SIZE | -b SIZE -e SIZE) [OPTIONS]', FLAGS);
  const reportFile = outputFileOf(flags, 'report');
  const { table, results, json } = await planCall(flags, ON_STDERR);
  if (flags.has('json')) printJson(json);
  else console.log(describePlans(results, flags.has('algo')).join('\n'));
  if (reportFile) await writePlanReport(reportFile, table, results, flags.has('algo'));
  return 0;
}
