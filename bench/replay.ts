// What `hccl replay` costs, and how near its two methods and real ranks are to each other.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CLI, digits, hcclJson, printTable, run, runParts, verdict } from './common.js';

const directory = mkdtempSync(join(tmpdir(), 'hccl-bench-'));
let files = 0;

function saved(text) {
  const file = join(directory, `${files++}.json`);
  writeFileSync(file, text);
  return file;
}

const stepOf = async (flags) => saved(await run(process.execPath, [CLI, 'workload', 'new', ...flags.split(' ')]));
const spines = (preset, servers) => saved(JSON.stringify({ extends: preset, leaf: { servers, oversubscription: 4 } }));
const percentOff = (us, expectedUs) => 100 * Math.abs(us / expectedUs - 1);

/** The whole command: reading the file, the simulation and the advice. */
async function costOf(flags, shape) {
  const usage = saved('');
  const onExit = `process.on('exit', () => fs.writeFileSync(${JSON.stringify(usage)}, String(process.resourceUsage().maxRSS)))`;
  const preload = `data:text/javascript,${encodeURIComponent(`import fs from 'node:fs'; ${onExit}`)}`;
  const args = ['--import', preload, CLI, 'replay', await stepOf(flags), '--shape', shape, '--fabric', spines('a2', 4)];
  const start = performance.now();
  await run(process.execPath, args);
  return { seconds: (performance.now() - start) / 1000, mib: Number(readFileSync(usage, 'utf8')) / 1024 };
}

async function cost() {
  const model = '--model llama2-70b --tp 8 --pp 2';
  const small = await costOf(`${model} --dp 8`, '16x8');
  const long = await costOf(`${model} --dp 8 --micro-batches 80`, '16x8');
  const large = await costOf(`${model} --dp 64`, '128x8');
  printTable(
    ['Step', 'Seconds', 'MiB'],
    [
      ['128 ranks', verdict(small.seconds, 20), digits(small.mib)],
      ['ten times the ops, over that', verdict(long.seconds / small.seconds, 10), digits(long.mib)],
      ['1,024 ranks', verdict(large.seconds, 120), verdict(large.mib, 2048)],
    ],
  );
}

async function methods() {
  const dense = '--model llama2-70b --layers 2 --micro-batches 2';
  const cases = [
    ['70B, two layers', `${dense} --tp 8 --pp 2 --dp 8`, '16x8', spines('a2', 4)],
    ['the same, tp-pp-dp', `${dense} --tp 8 --pp 2 --dp 8 --order tp-pp-dp`, '16x8', spines('a2', 4)],
    ['the same on an A3', `${dense} --tp 8 --pp 2 --dp 8`, '16x8', spines('a3', 4)],
    [
      'Mixtral, one layer, a hot expert',
      '--model mixtral-8x7b --layers 1 --dp 32 --ep 8 --hot-expert 3',
      '8x4',
      spines('a2', 2),
    ],
  ];
  const rows = [];
  for (const [name, flags, shape, fabric] of cases) {
    const args = ['replay', await stepOf(flags), '--shape', shape, '--fabric', fabric, '--method'];
    const [exact, coarse] = [await hcclJson(...args, 'chunks'), await hcclJson(...args, 'calls')].map(
      ({ results }) => results[0].predictedUs,
    );
    rows.push([name, digits(exact / 1000), verdict(percentOff(coarse, exact), 5)]);
  }
  printTable(['Step', 'By chunks (ms)', 'By calls, % off'], rows);
}

async function live() {
  const dense = '--model llama-7b --layers 4 --micro-batches 2 --tflops 30';
  const cases = [
    ['TP 2, DP 4', `${dense} --tp 2 --dp 4`],
    ['TP 2, PP 2, DP 2', `${dense} --tp 2 --pp 2 --dp 2 --order tp-pp-dp`],
    ['EP 4, a hot expert', '--model mixtral-8x7b --layers 1 --dp 8 --ep 4 --hot-expert 3 --tflops 30'],
  ];
  const rows = [];
  for (const [name, flags] of cases) {
    const args = ['--shape', '4x2', '--fabric', spines('a2', 2), '--straggler', '3=1.5', '--scale', 0.005, '--live'];
    const [result] = (await hcclJson('replay', await stepOf(flags), ...args)).results;
    rows.push([
      name,
      digits(result.predictedUs),
      result.dilation,
      verdict(percentOff(result.timeUs, result.predictedUs), 5),
    ]);
  }
  printTable(['Step on 8 ranks', 'Predicted (µs)', 'Dilation', 'Measured, % off'], rows);
}

try {
  await runParts({ cost, methods, live });
} finally {
  rmSync(directory, { recursive: true });
}
