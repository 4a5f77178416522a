// `hccl replay`: simulates workloads on fabrics, and with `--live` also runs them on real ranks.
import { badArgument, plural, printable, show } from '@hccl/base';
import { shapeOf, Source } from '@hccl/cluster';
import { isChoice } from '@hccl/schedule';
import {
  CallTable,
  checkAsked,
  checkWorkload,
  labelOf,
  methodFor,
  parseAsked,
  readWorkloads,
  scaled,
  SimulatedStep,
  summaryOf,
  withStragglers,
  type CollectiveOp,
  type NamedWorkload,
  type ReplaySetting,
} from '@hccl/workload';
import { BASELINE_FLAGS, figuresOfReplay, replayBaselineOf } from '../baseline.js';
import { CLUSTER_FLAGS, clusterOf, PLUGIN_FLAG } from '../cluster-flags.js';
import { modelsOf, VARIANT_FLAGS } from '../fabric-variants.js';
import { JSON_FLAG, parseFlags, text, toggle, type Flags } from '../flags.js';
import { GRACE_FLAG } from '../launch.js';
import { outputFileOf, writeOutput } from '../output-files.js';
import { printJson, showProgress } from '../output.js';
import { LiveReplay } from '../replay/live.js';
import type { ReplayResult } from '../replay/result.js';
import { traceOfStep } from '../replay/step-trace.js';
import { describeReplay } from '../replay/text.js';
import { viewOf, writeStepReport, type StepView } from '../report/step-report.js';
import { printNote } from '../tagged-output.js';

const FLAGS = {
  ...CLUSTER_FLAGS,
  ...VARIANT_FLAGS,
  ...PLUGIN_FLAG,
  algo: text(
    'algorithms to compare, with commas, for the ops that name none; library/dp=ring gives a group its own, and a value of HCCL_ALGO is one too. library by default',
    'algorithm',
  ),
  scale: text('multiplies all bytes and compute, as 0.001 does to fit a large workload on real ranks'),
  straggler: text("RANK=FACTOR makes one rank's compute take so many times as long; may be repeated"),
  method: text('chunks (exact) or calls (each call as one flow); by default chunks, unless that would take long'),
  live: toggle('also run it on real ranks, with checked data'),
  dilation: text('for --live: auto (the default), or how many times slower than the fabric all really runs'),
  iters: text('for --live: timed runs; at least 3 by default', 'n'),
  ...GRACE_FLAG,
  ...JSON_FLAG,
  ...BASELINE_FLAGS,
  report: text('also write a page with the conclusion, a timeline and the load on the links to this HTML file'),
  trace: text('write the step as a Chrome trace-event file, for Perfetto; with --live, what the real ranks did'),
};

const LIVE_ONLY = ['dilation', 'iters', 'grace'];
const MAX_RESULTS = 64;
const MAX_STRAGGLER_FACTOR = 1e6;

function stragglersOf(flags: Flags, ranks: number): Map<number, number> {
  const read = (given: string): [number, number] => {
    const [, rank, factor] = /^(\d+)=(\d+(?:\.\d+)?)$/.exec(given)?.map(Number) ?? [];
    if (rank < ranks && factor > 0 && factor <= MAX_STRAGGLER_FACTOR) return [rank, factor];
    throw badArgument(
      `--straggler is ${show(given)}, but must be like 0=1.5, with a rank below ${ranks} and a factor up to ${MAX_STRAGGLER_FACTOR}`,
    );
  };
  return new Map(flags.list('straggler').map(read));
}

async function workloadsOf(flags: Flags, ranks: number, scale: number): Promise<NamedWorkload[]> {
  const stragglers = stragglersOf(flags, ranks);
  return (await readWorkloads([...new Set(flags.words)], ranks)).map(({ name, workload }) => {
    const source = new Source('workload', name);
    if (workload.ranks !== ranks)
      throw source.refuse(`it has ${plural(workload.ranks, 'rank')}, but the cluster has ${ranks}`);
    const resized = scale === 1 ? workload : scaled(source, workload, scale);
    const varied = stragglers.size > 0 ? withStragglers(resized, stragglers) : resized;
    return { name, workload: varied === workload ? workload : checkWorkload(source, varied) };
  });
}

/** An algorithm that fits some calls leaves the rest to `auto`. One that fits none is a mistake. */
function checkAlgorithmUsed({ distinct, setting }: CallTable, source: Source): void {
  const collectives = distinct.filter(({ calls }) => calls[0].shape.collective);
  const open = collectives.filter(({ op }) => !(op as CollectiveOp).algorithm);
  const labels = [...new Set(open.map(({ op }) => labelOf(op)))];
  if (setting.algorithm !== 'auto' && open.length === 0 && collectives.length > 0)
    throw source.refuse('--algo would have no effect, as each of its ops names its own algorithm');
  for (const { group, name } of parseAsked(setting.algorithm).names) {
    if (group !== undefined && !labels.includes(group))
      throw source.refuse(
        `--algo names the group ${show(group)}, but the groups with ops that name no algorithm are ${show(labels)}`,
      );
    const isUsed = open.some(({ calls }) => calls.some(({ shape }) => shape.collective!.requested === name));
    if (open.length > 0 && !isUsed && !isChoice(name))
      throw source.refuse(`--algo ${printable(name)} fits none of its calls`);
  }
}

function tableOf({ name, workload }: NamedWorkload, setting: ReplaySetting, isAsked: boolean): CallTable {
  const source = new Source('workload', name);
  showProgress(`choosing algorithms for ${printable(name)} on ${printable(setting.model.network.fabric.name)}`);
  const table = new CallTable(source, workload, setting);
  if (isAsked) checkAlgorithmUsed(table, source);
  return table;
}

export default async function replay(args: string[]): Promise<number> {
  const flags = await parseFlags(args, 'replay FILE... CLUSTER [OPTIONS]', FLAGS);
  if (flags.words.length === 0)
    throw badArgument('no workload is given; hccl workload new writes one, and see hccl replay --help');
  const stray = !flags.has('live') && LIVE_ONLY.find((name) => flags.has(name));
  if (stray) throw badArgument(`--${stray} has no meaning without --live`);
  const cluster = clusterOf(flags);
  const { topology } = cluster.table;
  const reportFile = outputFileOf(flags, 'report');
  const traceFile = outputFileOf(flags, 'trace');
  const models = await modelsOf(flags, cluster.table);
  const givenMethod = flags.choice('method', ['chunks', 'calls'] as const);
  const scale = flags.number('scale', 'a number above 0', (value) => value > 0) ?? 1;
  const inputs = { shape: shapeOf(topology), ranks: topology.length, scale };
  const baseline = replayBaselineOf(flags, inputs);
  const algorithms = [...new Set(flags.has('algo') ? flags.list('algo') : (baseline?.algorithms ?? ['library']))];
  for (const model of models) for (const algorithm of algorithms) checkAsked(algorithm, model);
  const workloads = await workloadsOf(flags, topology.length, scale);
  const count = workloads.length * models.length * algorithms.length;
  if (count > MAX_RESULTS)
    throw badArgument(`these workloads, fabrics and algorithms give ${count} results, and the limit is ${MAX_RESULTS}`);
  if (traceFile && count > 1) throw badArgument('--trace takes one workload, one fabric and one algorithm');
  const live = flags.has('live') ? new LiveReplay(flags, cluster, workloads) : undefined;

  const cases = workloads.flatMap((named) =>
    models.flatMap((model) =>
      algorithms.map((algorithm) => ({
        name: named.name,
        table: tableOf(named, { model, algorithm }, flags.has('algo')),
      })),
    ),
  );
  const method = givenMethod ?? methodFor(cases.map(({ table }) => table));
  const results: ReplayResult[] = [];
  const views: StepView[] = [];
  let status = 0;
  for (const { name, table } of cases) {
    showProgress(`simulating ${results.length + 1} of ${count}`);
    const step = new SimulatedStep(table, method);
    const summary = summaryOf(step);
    if (reportFile) views.push(viewOf(step, summary, cluster.table));
    if (traceFile && !live) await writeOutput(traceFile, traceOfStep(step));
    const measured = status === 0 ? await live?.measure(table, summary.predictedUs) : undefined;
    status ||= measured?.status ?? 0;
    results.push({ workload: name, ...summary, ...measured?.timing, assumptions: table.workload.assumptions });
  }
  showProgress('');

  if (flags.has('json')) printJson({ version: 1, inputs, results });
  else console.log(describeReplay(results, inputs.shape).join('\n'));
  if (reportFile) await writeStepReport(reportFile, results, views, inputs.shape);
  const isWrong = results.some(({ wrong }) => wrong);
  if (isWrong) printNote('some results were wrong');
  return status || Number(isWrong) || (baseline?.compare(figuresOfReplay(results)) ?? 0);
}
