// `hccl show`: prints a schedule step by step, even one that fails its proof. It starts no process.
import { badArgument, elementBytesOf, MIB } from '@hccl/base';
import { ClusterModel, loadCatalog, problemOfBytes } from '@hccl/planner';
import { parseCollective } from '@hccl/schedule';
import { CLUSTER_FLAGS, clusterOf, environmentOf, FABRIC_FLAGS, settingsFor } from '../cluster-flags.js';
import { JSON_FLAG, parseFlags, text } from '../flags.js';
import { outputFileOf } from '../output-files.js';
import { printJson } from '../output.js';
import { MAX_RANKS_DRAWN } from '../report/data.js';
import { writeScheduleReport } from '../report/schedule-report.js';
import { shownOf } from '../show/rounds.js';
import { describeShown, jsonOfShown } from '../show/text.js';
import { dtypeOf, OP_FLAG, opOf, runnableSizes, SIZE_FLAGS } from '../size-flags.js';

const MAX_RANKS_SHOWN = 256;

const FLAGS = {
  ...CLUSTER_FLAGS,
  ...FABRIC_FLAGS,
  algo: text('the algorithm to show; auto by default', 'algorithm'),
  bytes: text('the size of the larger buffer, such as 64M; 1M by default'),
  datatype: SIZE_FLAGS.datatype,
  ...OP_FLAG,
  root: SIZE_FLAGS.root,
  rank: text('show only what this rank sends and receives'),
  ...JSON_FLAG,
  report: text('also draw the schedule, and the timeline of each link, in this HTML file'),
};

export default async function show(args: string[]): Promise<number> {
  const flags = await parseFlags(args, 'show COLLECTIVE CLUSTER [--algo NAME] [OPTIONS]', FLAGS);
  flags.expectWords(1);
  if (flags.words.length === 0) throw badArgument('no collective is given, such as allreduce; see hccl show --help');
  const collective = parseCollective(flags.words[0]);
  const cluster = clusterOf(flags);
  const ranks = cluster.table.topology.length;
  const reportFile = outputFileOf(flags, 'report');
  const [limit, verb] = reportFile ? [MAX_RANKS_DRAWN, 'drawing'] : [MAX_RANKS_SHOWN, 'showing'];
  if (ranks > limit)
    throw badArgument(`the limit for ${verb} a schedule is ${limit} ranks, and this cluster has ${ranks}`);
  const { settings, network } = settingsFor(cluster, environmentOf(flags));
  const { topology } = network;
  const dtype = dtypeOf(flags);
  const root = flags.whole('root', 0, ranks - 1) ?? 0;
  const [bytes] = runnableSizes([flags.bytes('bytes') ?? MIB], collective, ranks, dtype);
  const problem = problemOfBytes(collective, topology, bytes, elementBytesOf(dtype), root);
  const model = new ClusterModel({ network, catalog: await loadCatalog(settings.plugins), settings });
  const requested = flags.text('algo') ?? 'auto';
  // A schedule that fails its proof is shown too.
  const call = model.resolveCallInto({ problem, dtype, op: opOf(flags), algorithm: requested }, (each) => each);
  const isPlugin = model.catalog.usesPlugin(call.algorithm.name);
  const shown = shownOf(call, { requested, rank: flags.whole('rank', 0, ranks - 1), isPlugin });
  if (flags.has('json')) printJson(jsonOfShown(shown));
  else console.log(describeShown(shown).join('\n'));
  if (reportFile) await writeScheduleReport(reportFile, shown, cluster.table, network);
  return shown.flaw ? 1 : 0;
}
