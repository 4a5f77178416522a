import fc from 'fast-check';
import { expect, test } from 'vitest';
import { getOrInsert, ignore, range, sum } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { offers, stepsOf } from './build.js';
import { Catalog } from './catalog.js';
import { blockCount, COLLECTIVES, traitsOf } from './collectives.js';
import { lower } from './lower.js';
import { loweringStyleFor } from './lowering-style.js';
import { PlanRun } from './plan-run.js';

// One number stands for 128 bytes, so that plans of many megabytes run quickly.
const UNIT = 128;
const PER_MIB = 2 ** 20 / UNIT;
const catalog = new Catalog();
const NAMES = [...catalog.bare.map(({ name }) => name), 'mesh+ring', 'rhd+nhr'];

/** Neither commutative nor associative, so that any change of order shows. */
const combine = (a, b) => (Math.imul(a, 31) + Math.imul(b ^ (b >>> 7), 17) + 1) | 0;
const valueOf = (rank, block, i) => Math.imul(1 + i + 1_000_003 * block + 7919 * rank, 0x9e3779b1);

function prepare(algorithm, problem, rank, style, inPlace) {
  const plan = lower(stepsOf(algorithm, problem, rank), problem, rank, style);
  const { inputs, outputs } = traitsOf(problem.collective);
  const blocks = (holding) => holding(rank, problem.topology.length, problem.root);
  const sends = new Map(
    blocks(inputs).map((block) => [
      block,
      new Int32Array(blockCount(problem, block)).map((_, i) => valueOf(rank, block, i)),
    ]),
  );
  const shares = inPlace && !problem.collective.startsWith('allToAll');
  const results = blocks(outputs).map(
    (block) => (shares && sends.get(block)) || new Int32Array(blockCount(problem, block)),
  );
  const regions = [new Int32Array(plan.scratchBytes / UNIT), ...sends.values(), ...results];
  const open = new Set();
  const tasks = range(plan.size).map((task) => plan.taskAt(task));
  const run = new PlanRun(plan, (task) => open.add(tasks[task]), ignore);
  run.reset(0);
  run.start();
  return { plan, results, regions, open, run };
}

/** Runs every rank's plan, in the order that `pick` chooses among the tasks that can run. */
function execute(algorithm, problem, { paced, inPlace = false, oneMachine = [], absent = -1, pick = () => 0 }) {
  const ranks = range(problem.topology.length).map((rank) =>
    prepare(
      algorithm,
      problem,
      rank,
      loweringStyleFor({ paced }, { isOneMachine: oneMachine.includes(rank) }),
      inPlace,
    ),
  );
  const wire = new Map();
  const keyOf = (rank, { kind, traffic, ordinal }) => {
    const { sends, receives } = ranks[rank].plan;
    return kind === 'send'
      ? `${rank} ${sends[traffic].peer} ${ordinal}`
      : `${receives[traffic].peer} ${rank} ${ordinal}`;
  };
  const canRun = ([rank, task]) =>
    rank !== absent && (task.traffic < 0 || task.kind === 'send' || wire.has(keyOf(rank, task)));
  let mostInFlight = 0;
  for (;;) {
    const ready = ranks.flatMap(({ open }, rank) => [...open].map((task) => [rank, task])).filter(canRun);
    if (ready.length === 0) return { ranks, mostInFlight };
    const [rank, task] = ready[pick(ready)];
    const own = ranks[rank];
    const at = ({ region, offset }) => own.regions[region].subarray(offset / UNIT, (offset + task.bytes) / UNIT);
    if (task.kind === 'send') wire.set(keyOf(rank, task), at(task.from).slice());
    else if (task.kind === 'copy') at(task.to).set(at(task.from));
    else if (task.kind !== 'join') {
      const [chunk, from] = [wire.get(keyOf(rank, task)), at(task.from)];
      expect(chunk.length * UNIT).toBe(task.bytes);
      const reduce = (value, i) => (task.peerFirst ? combine(value, from[i]) : combine(from[i], value));
      at(task.to).set(task.kind === 'recv' ? chunk : chunk.map(reduce));
      wire.delete(keyOf(rank, task));
    }
    mostInFlight = Math.max(mostInFlight, wire.size);
    own.open.delete(task);
    own.run.finish(task.index, 0);
  }
}

const problemOf = (collective, shape, counts, root = 0) => ({
  collective,
  topology: parseShape(shape),
  counts,
  elementBytes: UNIT,
  root,
});
const bytesOf = ({ ranks }) =>
  Buffer.concat(ranks.flatMap(({ results }) => results.map(({ buffer }) => Buffer.from(buffer))));

test.each(COLLECTIVES)('%s in waves, in any order, gives the same bits as in one piece', (collective) => {
  const cases = fc.record({
    shape: fc.constantFrom('2', '3', '2x2', '3+2'),
    choice: fc.nat(),
    count: fc.integer({ min: 1.5 * PER_MIB, max: 3 * PER_MIB }),
    inPlace: fc.boolean(),
    oneMachine: fc.subarray(range(5)),
    order: fc.infiniteStream(fc.nat()),
  });
  const check = ({ shape, choice, count, inPlace, oneMachine, order }) => {
    const topology = parseShape(shape);
    const size = topology.length;
    const { dimensions } = traitsOf(collective);
    const even = dimensions === 0 ? count * size + (choice % size) : count;
    const counts = collective.endsWith('V')
      ? range(size ** dimensions).map((i) => (count * ((i + choice) % 4)) >> 2)
      : even;
    const problem = problemOf(collective, shape, counts, choice % size);
    const fitting = NAMES.map((name) => catalog.get(name)).filter((each) => offers(each, collective, topology));
    const algorithm = fitting[choice % fitting.length];
    const inWaves = execute(algorithm, problem, {
      paced: false,
      inPlace,
      oneMachine,
      pick: (ready) => order.next().value % ready.length,
    });
    expect(inWaves.ranks.map(({ run }) => run.left)).toEqual(range(size).map(() => 0));
    expect(bytesOf(inWaves).equals(bytesOf(execute(algorithm, problem, { paced: true }))), algorithm.name).toBe(true);
  };
  fc.assert(fc.property(cases, check), { numRuns: 6 });
});

test.each([
  ['allGather', 'rhd'],
  ['allGather', 'nhr'],
  ['allToAll', 'bruck'],
])('the small chunks of a step of an unpaced %s by %s become ready together', (collective, name) => {
  const [algorithm, problem] = [catalog.get(name), problemOf(collective, '8', 5)];
  const check = (order) => {
    const readyAtFirst = new Map();
    const pick = (ready) => {
      const sends = ready.filter(([, { kind }]) => kind === 'send').map(([rank, { step }]) => `${rank} ${step}`);
      for (const key of sends) getOrInsert(readyAtFirst, key, () => sends.filter((each) => each === key).length);
      return order.next().value % ready.length;
    };
    const batched = execute(algorithm, problem, { paced: false, inPlace: true, pick });
    expect(bytesOf(batched).equals(bytesOf(execute(algorithm, problem, { paced: true })))).toBe(true);
    // 1 + 2 + 4 blocks in an all-gather, and half of the 8 at each step of an all-to-all.
    expect(sum([...readyAtFirst.values()])).toBe(8 * (collective === 'allGather' ? 7 : 12));
  };
  fc.assert(fc.property(fc.infiniteStream(fc.nat()), check), { numRuns: 10 });
});

test('however eagerly ranks send, an unpaced ring has two chunks a rank in flight, or one on one machine', () => {
  const pick = (ready) =>
    Math.max(
      0,
      ready.findIndex(([, task]) => task.kind === 'send'),
    );
  const problem = problemOf('allReduce', '4', 32 * PER_MIB);
  expect(execute(catalog.get('ring'), problem, { paced: false, pick }).mostInFlight).toBe(2 * 4);
  expect(execute(catalog.get('ring'), problem, { paced: false, oneMachine: range(4), pick }).mostInFlight).toBe(4);
});

test.each(['broadcast', 'scatter', 'reduce', 'gather'])(
  'no rank finishes a %s that one has not begun',
  (collective) => {
    for (const size of [2, 3, 5, 6]) {
      for (const algorithm of catalog.offering(collective, parseShape(String(size)))) {
        for (const [absent, paced] of range(size).flatMap((rank) => [
          [rank, false],
          [rank, true],
        ])) {
          const { ranks } = execute(algorithm, problemOf(collective, String(size), 3, size - 2), { paced, absent });
          expect(ranks.filter(({ run }) => run.left === 0)).toEqual([]);
        }
      }
    }
  },
);
