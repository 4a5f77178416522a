// `hccl plan`: predicts each algorithm for a call, and explains the choice. It starts no process.
import { badArgument, formatBytes, printable } from '@hccl/base';
import { readSettings, roundSizesOf, shapeOf } from '@hccl/cluster';
import { elementBytesOf, OPS } from '@hccl/device';
import { networkOf } from '@hccl/fabric';
import { Advisor, loadCatalog, maxRanksPredicted, problemOfBytes, type SizePlan } from '@hccl/planner';
import { parseCollective } from '@hccl/schedule';
import { CLUSTER_FLAGS, clusterOf, PLUGIN_FLAG, pluginVariable } from '../cluster-flags.js';
import { fabricsOf, VARIANT_FLAGS } from '../fabric-variants.js';
import { JSON_FLAG, parseFlags, text } from '../flags.js';
import { outputFileOf } from '../output-files.js';
import { printJson, showProgress } from '../output.js';
import { crossoversOf, describePlans, type FabricPlans } from '../plan-text.js';
import { writePlanReport } from '../report/plan-report.js';
import { dtypeOf, opOf, SIZE_FLAGS, sizesOf } from '../size-flags.js';

const FLAGS = {
  ...CLUSTER_FLAGS,
  ...VARIANT_FLAGS,
  ...PLUGIN_FLAG,
  algo: text('predict only these algorithms, with commas; auto and library are names too', 'algorithm'),
  ...SIZE_FLAGS,
  op: text(`${OPS.join(', ')}; sum by default. It can change what the library runs`, 'o'),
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
  const sizes = sizesOf(flags, { factor: 2 });
  const root = flags.whole('root', 0, ranks - 1) ?? 0;
  const reportFile = outputFileOf(flags, 'report');
  const networks = fabricsOf(flags).map((fabric) => networkOf(fabric, table.topology, table.serverIds));
  const settings = readSettings({}, { ...process.env, ...pluginVariable(flags) });
  const catalog = await loadCatalog(settings.plugins);
  const names = flags.list('algo');

  const results = networks.map((network): FabricPlans => {
    const advisor = new Advisor(catalog, network.topology, network, roundSizesOf(settings.bufferSizeMiB), data);
    const problems = sizes.map((bytes) =>
      problemOfBytes(collective, network.topology, bytes, elementBytesOf(data.dtype), root),
    );
    const plans = problems.map((problem, i) => {
      showProgress(`planning ${formatBytes(sizes[i])} on ${printable(network.fabric.name)}`);
      return advisor.plan(problem, names);
    });
    return { network, plans, lastProblem: problems.at(-1)! };
  });
  showProgress('');

  const inputsOf = ({ network }: FabricPlans): object => ({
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
        fabric: each.network.fabric.name,
        inputs: inputsOf(each),
        ...jsonOf(each.plans),
      })),
    });
  if (reportFile) await writePlanReport(reportFile, table, results, catalog, names.length > 0);
  return 0;
}
