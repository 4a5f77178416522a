// Races our backend for PyTorch against gloo, unthrottled. Needs a `python3` on PATH that has PyTorch.
import { digits, MiB, printMachine, printTable, sizeName, verdict } from './common.js';
import { pyTorch } from './contenders.js';
import { race } from './race.js';
import { enlist } from './referee.js';

const RANKS = 2;
const TURNS = 11;
/** Each with our target over gloo. */
const CASES = [
  ['allReduce', 32, 1],
  ['allReduce', 16 * MiB, 2.5],
  ['ddpStep', MiB, 1.3],
  ['ddpStep', 16 * MiB, 1.3],
];

printMachine();
const field = [];
for (const name of ['hccl', 'gloo'])
  field.push({ name, contender: await enlist(RANKS, (port) => pyTorch(name)(RANKS, port)) });
const rows = [];
for (const [kind, bytes, target] of CASES) {
  const entries = field.map((entry) => ({ ...entry, bytes }));
  const [ours, gloo] = await race(entries, kind, TURNS);
  rows.push([kind, sizeName(bytes), digits(ours), digits(gloo), verdict(ours / gloo, target)]);
}
for (const { contender } of field) await contender.dismiss();
console.log(`\nmicroseconds on ${RANKS} ranks, median of ${TURNS} turns`);
printTable(['case', 'size', 'hccl', 'gloo', 'ratio'], rows);
