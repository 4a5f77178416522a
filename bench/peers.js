// Races us against Open MPI and Gloo over loopback.
// Needs Debian's g++, openmpi-bin, libopenmpi-dev and libgloo-dev.
import { parseArgs } from 'node:util';
import { digits, KiB, MiB, printMachine, printTable, sizeName, verdict } from './common.js';
import { bareTcp, buildDrivers, gloo, openMpi, ours } from './contenders.js';
import { race, rehearse } from './race.js';
import { enlist } from './referee.js';

const text = (fallback) => ({ type: 'string', default: fallback });
const { values } = parseArgs({
  options: {
    ranks: text('2,4,8'),
    turns: text('11'),
    collectives: text('allReduce,allGather,reduceScatter,broadcast,allToAll'),
  },
});

/** For each size, all-reduce's target over the faster peer on 2 ranks and on more. */
const SIZES = [
  [32, 2, 3],
  [64 * KiB, 2, 3],
  [MiB, 1, 1.5],
  [16 * MiB, 0.8, 1],
  [64 * MiB, 0.8, 1],
];

const RIVALS = { 'hccl-node': ours({}), 'Open MPI, TCP': openMpi('tcp'), Gloo: gloo };
const BESIDE = {
  'ours, awaited': ours({ awaited: true }),
  'ours, awaited plain': ours({ awaited: true, plain: true }),
  'Open MPI, shared memory': openMpi('vader'),
  'bare TCP': bareTcp,
};

await buildDrivers();
printMachine();
for (const collective of values.collectives.split(',')) {
  const hasTargets = collective === 'allReduce';
  const launchers = Object.entries({ ...RIVALS, ...(hasTargets && BESIDE) });
  const sizes = hasTargets ? SIZES : SIZES.slice(1, 4);
  const rows = [];
  for (const ranks of values.ranks.split(',').map(Number)) {
    const contenders = {};
    for (const [name, launch] of launchers) {
      if (launch !== bareTcp || ranks === 2) contenders[name] = await enlist(ranks, (port) => launch(ranks, port));
    }
    await rehearse(
      contenders,
      collective,
      sizes.map(([bytes]) => bytes),
    );
    for (const [bytes, onTwo, onMore] of sizes) {
      const times = await race(contenders, collective, bytes, Number(values.turns));
      const ratio = times['hccl-node'] / Math.min(times['Open MPI, TCP'], times.Gloo);
      const cell = hasTargets ? verdict(ratio, ranks === 2 ? onTwo : onMore) : digits(ratio);
      rows.push([ranks, sizeName(bytes), cell, ...launchers.map(([name]) => (times[name] ? digits(times[name]) : ''))]);
    }
    for (const contender of Object.values(contenders)) await contender.dismiss();
  }
  console.log(`\n${collective} of fp32, microseconds a call, median of ${values.turns} turns`);
  printTable(['ranks', 'size', 'ours ÷ faster peer', ...launchers.map(([name]) => name)], rows);
}
