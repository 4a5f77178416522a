// `hccl plan`: predicts each algorithm for a call, and explains the choice. It starts no process.
import { badArgument, formatBytes, printable, range, sum } from '@hccl/base';
import { roundBytesOf, shapeOf } from '@hccl/cluster';
import { elementBytesOf } from '@hccl/device';
import { Advisor, busFactor, loadCatalog, problemOfBytes } from '@hccl/planner';
import { type Algorithm, countOf, parseCollective, type Problem, stepsOf } from '@hccl/schedule';
import { CLUSTER_FLAGS, clusterOf, environmentOf, FABRIC_FLAGS, settingsFor } from '../cluster-flags.js';
import { JSON_FLAG, parseFlags, text } from '../flags.js';
import { printJson, showProgress } from '../output.js';
import { crossoversOf, describePlan, describeRange } from '../plan-text.js';
import { MAX_RANKS_DRAWN } from '../report/data.js';
import { writeReport } from '../report/write.js';
import { dtypeOf, SIZE_FLAGS, sizesOf } from '../size-flags.js';

const FLAGS = {
  ...CLUSTER_FLAGS,
  ...FABRIC_FLAGS,
  ...SIZE_FLAGS,
  ...JSON_FLAG,
  report: text('also write a page of charts to this HTML file'),
};

const MAX_PLANNED_RANKS = 4096;
/** An all-to-all's schedules grow with the square of the ranks. */
const MAX_ALL_TO_ALL_RANKS = 1024;

function linkBytes(algorithm: Algorithm, problem: Problem): number[][] {
  const ranks = range(problem.topology.length);
  return ranks.map((rank) => {
    const sends = stepsOf(algorithm, problem, rank).flatMap((step) =>
      step.transfers.filter(({ action }) => action === 'send'),
    );
    return ranks.map(
      (to) => problem.elementBytes * sum(sends.filter(({ peer }) => peer === to).map(({ slices }) => countOf(slices))),
    );
  });
}

export default async function plan(args: string[]): Promise<number> {
  const flags = await parseFlags(args, 'plan COLLECTIVE CLUSTER (--bytes SIZE | -b SIZE -e SIZE) [OPTIONS]', FLAGS);
  flags.expectWords(1);
  if (flags.words.length === 0) throw badArgument('no collective is given, such as allreduce; see hccl plan --help');
  const collective = parseCollective(flags.words[0]);
  const cluster = clusterOf(flags);
  const dtype = dtypeOf(flags);
  const sizes = sizesOf(flags, { factor: 2 });
  const { topology } = cluster.table;
  const most = collective.startsWith('allToAll') ? MAX_ALL_TO_ALL_RANKS : MAX_PLANNED_RANKS;
  if (topology.length > most)
    throw badArgument(`the limit for planning ${collective} is ${most} ranks, and this cluster has ${topology.length}`);
  const root = flags.whole('root', 0, topology.length - 1) ?? 0;
  const reportFile = flags.outputFile('report');
  const { settings, fabric } = settingsFor(cluster, environmentOf(flags));
  const catalog = await loadCatalog(settings.plugins);
  const advisor = new Advisor(catalog, topology, fabric, roundBytesOf(settings));
  const problems = sizes.map((bytes) => problemOfBytes(collective, topology, bytes, elementBytesOf(dtype), root));
  const plans = problems.map((problem, i) => {
    showProgress(`planning ${formatBytes(sizes[i])}`);
    return advisor.plan(problem);
  });
  showProgress('');

  const last = plans.at(-1)!;
  const factor = busFactor(collective, topology.length);
  const inputs = {
    collective,
    shape: shapeOf(topology),
    ranks: topology.length,
    fabric: fabric.name,
    dtype,
    root,
  };
  if (flags.has('json'))
    printJson({
      version: 1,
      inputs,
      ...last,
      ...(plans.length > 1 && { sizes: plans, crossovers: crossoversOf(plans) }),
    });
  else {
    const title = `${collective} of ${formatBytes(last.bytes)} on ${inputs.shape} ranks, fabric ${printable(inputs.fabric)}`;
    console.log(
      [
        ...(plans.length > 1 ? [...describeRange(plans), ''] : []),
        title,
        '',
        ...describePlan(last, factor * last.bytes),
      ].join('\n'),
    );
  }
  if (reportFile) {
    const drawn = topology.length <= MAX_RANKS_DRAWN ? last.candidates : [];
    writeReport(reportFile, collective, cluster.table, fabric, {
      points: plans.flatMap(({ bytes, candidates, chosen }) =>
        candidates.map(({ algorithm, predictedUs }) => ({
          algorithm,
          bytes,
          predictedUs,
          winner: algorithm === chosen,
        })),
      ),
      links: drawn.map(({ algorithm }) => ({
        algorithm,
        bytes: last.bytes,
        sent: linkBytes(catalog.get(algorithm), problems.at(-1)!),
      })),
    });
  }
  return 0;
}
