// `hccl calibrate`: fits a fabric file to benchmark logs from a real cluster.
import { basename } from 'node:path';
import { badArgument, formatBytes, moduleUrl, plural, printable, sum } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { fileOf, LEVEL_NAMES, loadFabric, type LevelName } from '@hccl/fabric';
import { loadCatalog } from '@hccl/planner';
import { calibrate, doubtsAbout, type Calibration, type FittedSweep } from '@hccl/planner/calibration';
import { PLUGIN_FLAG } from '../cluster-flags.js';
import { JSON_FLAG, parseFlags, text } from '../flags.js';
import { outputFileOf, writeDocument } from '../output-files.js';
import { alignColumns, printJson, showProgress } from '../output.js';
import { readLog, titleOfSweep } from '../read-log.js';
import { writeFitReport } from '../report/write.js';
import { printNote } from '../tagged-output.js';

const FLAGS = {
  output: text('the fabric file to write, which must not exist', ['o', 'out']),
  fabric: text('a preset or a fabric file to start from, which gives the wiring; by default one that suits the logs'),
  ...PLUGIN_FLAG,
  ...JSON_FLAG,
  report: text('also write a page of measured and fitted times to this HTML file'),
};

const LEVEL_WORDS: Record<LevelName, string> = {
  intraServer: 'in a server',
  interGroup: 'between groups',
  interServer: 'between servers',
  interPod: 'between pods',
};

function describeSweep({ sweep, predictedUs, errorPercent }: FittedSweep): string[] {
  const rows = sweep.points.map(({ bytes, timeUs }, i) => {
    const percent = Math.round(100 * (predictedUs[i] / timeUs - 1));
    return [formatBytes(bytes), timeUs.toFixed(1), predictedUs[i].toFixed(1), `${percent > 0 ? '+' : ''}${percent}%`];
  });
  const title = `${printable(titleOfSweep(sweep))}: mean error ${errorPercent.toFixed(1)}%`;
  return [
    title,
    ...alignColumns([['size', 'measured(us)', 'fitted(us)', 'error'], ...rows], []).map((line) => `  ${line}`),
    '',
  ];
}

function describeFit({ fabric, levels, sweeps, errorPercent }: Calibration): string[] {
  const points = sum(sweeps.map(({ predictedUs }) => predictedUs.length));
  const rates = levels.map((level) => `${fabric[level]!.bandwidthGBps} GB/s ${LEVEL_WORDS[level]}`);
  const unfitted = LEVEL_NAMES.filter((level) => fabric[level] && !levels.includes(level)).map(
    (level) => LEVEL_WORDS[level],
  );
  const library =
    fabric.library === 'nccl'
      ? 'a stand-in for NCCL'
      : `HCCL's rule for an ${fabric.library!.toUpperCase()}; --fabric gives another`;
  return [
    `The mean error is ${errorPercent.toFixed(1)}%, over ${plural(points, 'time')} in ${plural(sweeps.length, 'table')}.`,
    `Large calls get ${rates.join(' and ')}. The algorithm library is ${library}.`,
    ...(unfitted.length > 0
      ? [`No log crosses the links ${unfitted.join(' or ')}, so their figures are not fitted.`]
      : []),
  ];
}

export default async function calibrateCommand(args: string[]): Promise<number> {
  const flags = await parseFlags(
    args,
    'calibrate LOG[@shape=2x8,collective=allreduce,algo=nhr]... --out FILE [OPTIONS]',
    FLAGS,
  );
  if (flags.words.length === 0) throw badArgument('no log is given; see hccl calibrate --help');
  const outFile = outputFileOf(flags, 'output');
  if (outFile === undefined) throw badArgument('no file to write is given: use --out FILE');
  const reportFile = outputFileOf(flags, 'report');
  const base = flags.has('fabric') ? loadFabric(flags.text('fabric')) : undefined;
  const catalog = await loadCatalog(flags.list('plugin').map(moduleUrl));
  const notes: string[] = [];
  const sweeps = flags.words.flatMap((word) => readLog(word, (note) => notes.push(note)));
  notes.push(...doubtsAbout(sweeps, base));
  notes.forEach(printNote);

  showProgress(`fitting ${plural(sweeps.length, 'table')}`);
  const calibration = calibrate(sweeps, base, catalog);
  showProgress('');
  const { fabric, errorPercent } = calibration;
  const fittedTo = fabric.fittedTo.map((log) => ({ ...log, file: basename(log.file) }));
  const description = `Written by hccl calibrate, with a mean error of ${errorPercent.toFixed(1)}%.`;
  await writeDocument(outFile, `${JSON.stringify({ description, ...fileOf({ ...fabric, fittedTo }) }, null, 2)}\n`);

  const logs = calibration.sweeps.map(({ sweep, errorPercent }) => ({
    file: sweep.file,
    collective: sweep.operation.toLowerCase(),
    shape: shapeOf(sweep.topology),
    points: sweep.points.length,
    errorPercent,
  }));
  if (flags.has('json')) printJson({ version: 1, errorPercent, logs, notes });
  else console.log([...calibration.sweeps.flatMap(describeSweep), ...describeFit(calibration)].join('\n'));
  if (reportFile) await writeFitReport(reportFile, calibration, describeFit(calibration));
  return 0;
}
