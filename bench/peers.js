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
    const field = [];
    for (const [name, launch] of launchers.filter(([, launch]) => launch !== bareTcp || ranks === 2)) {
      field.push({ name, contender: await enlist(ranks, (port) => launch(ranks, port)) });
      await rehearse(
        field.at(-1),
        collective,
        sizes.map(([bytes]) => bytes),
      );
    }
    for (const [bytes, onTwo, onMore] of sizes) {
      const times = await race(
        field.map((entry) => ({ ...entry, bytes })),
        collective,
        Number(values.turns),
      );
      const ratio = times[0] / Math.min(times[1], times[2]);
      const cell = hasTargets ? verdict(ratio, ranks === 2 ? onTwo : onMore) : digits(ratio);
      if (process.stderr.isTTY) console.error(`${collective} of ${sizeName(bytes)} on ${ranks} ranks: ${cell}`);
      rows.push([ranks, sizeName(bytes), cell, ...launchers.map((_, i) => (i in times ? digits(times[i]) : ''))]);
    }
    for (const { contender } of field) await contender.dismiss();
  }
  console.log(`\n${collective} of fp32, microseconds a call, median of ${values.turns} turns`);
  printTable(['ranks', 'size', 'ours ÷ faster peer', ...launchers.map(([name]) => name)], rows);
}
