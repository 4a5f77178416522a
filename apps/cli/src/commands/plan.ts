// `hccl plan`: predicts each algorithm for a call, and explains the choice. It starts no process.
import { badArgument, elementBytesOf, formatBytes, printable } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { Advisor, maxRanksPredicted, problemOfBytes, type SizePlan } from '@hccl/planner';
import { parseCollective } from '@hccl/schedule';
import { CLUSTER_FLAGS, clusterOf, PLUGIN_FLAG } from '../cluster-flags.js';
import { modelsOf, VARIANT_FLAGS } from '../fabric-variants.js';
import { JSON_FLAG, parseFlags, text } from '../flags.js';
import { outputFileOf } from '../output-files.js';
import { printJson, showProgress } from '../output.js';
import { crossoversOf, describePlans, type FabricPlans } from '../plan-text.js';
import { writePlanReport } from '../report/plan-report.js';
import { dtypeOf, OP_FLAG, opOf, runnableSizes, SIZE_FLAGS, sizesOf } from '../size-flags.js';

const FLAGS = {
  ...CLUSTER_FLAGS,
  ...VARIANT_FLAGS,
  ...PLUGIN_FLAG,
  algo: text('predict only these algorithms, with commas; auto and library are names too', 'algorithm'),
  ...SIZE_FLAGS,
  ...OP_FLAG,
  ...JSON_FLAG,
  report: text('also write a page of charts to this HTML file'),
};

function jsonOf(plans: SizePlan[]): object {
  return { ...plans.at(-1), ...(plans.length > 1 && { sizes: plans, crossovers: crossoversOf(plans) }) };
}

export default async function plan(args: string[]): Promise<number> {
  const flags = await parseFlags(args, 'plan COLLECTIVE CLUSTER (--bytes SIZE | -b SIZE -e SIZE) [OPTIONS]', FLAGS);
  flags.expectWords(1);
  if (flags.words.length === 0) throw badArgument('no collective is given, such as allreduce; see hccl plan --help');
  const collective = parseCollective(flags.words[0]);
  const { table } = clusterOf(flags);
  const ranks = table.topology.length;
  const limit = maxRanksPredicted(collective);
  if (ranks > limit)
    throw badArgument(`the limit for planning ${collective} is ${limit} ranks, and this cluster has ${ranks}`);
  const data = { dtype: dtypeOf(flags), op: opOf(flags) };
  const sizes = runnableSizes(sizesOf(flags, { factor: 2 }), collective, ranks, data.dtype);
  const root = flags.whole('root', 0, ranks - 1) ?? 0;
  const reportFile = outputFileOf(flags, 'report');
  const names = flags.list('algo');

  const results = (await modelsOf(flags, table)).map((model): FabricPlans => {
    const advisor = new Advisor(model, data);
    const problems = sizes.map((bytes) =>
      problemOfBytes(collective, model.topology, bytes, elementBytesOf(data.dtype), root),
    );
    const plans = problems.map((problem, i) => {
      showProgress(`planning ${formatBytes(sizes[i])} on ${printable(model.network.fabric.name)}`);
      return advisor.plan(problem, names);
    });
    return { model, plans, lastProblem: problems.at(-1)! };
  });
  showProgress('');

  const inputsOf = ({ model: { network } }: FabricPlans): object => ({
    collective,
    shape: shapeOf(table.topology),
    ranks,
    fabric: network.fabric.name,
    ...data,
    root,
  });
  if (!flags.has('json')) console.log(describePlans(results, names.length > 0).join('\n'));
  else if (results.length === 1) printJson({ version: 1, inputs: inputsOf(results[0]), ...jsonOf(results[0].plans) });
  else
    printJson({
      version: 1,
      results: results.map((each) => ({
        fabric: each.model.network.fabric.name,
        inputs: inputsOf(each),
        ...jsonOf(each.plans),
      })),
    });
  if (reportFile) await writePlanReport(reportFile, table, results, names.length > 0);
  return 0;
}
