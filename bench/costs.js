// What the runtime costs. Parts: baseline, overlap, fusion, idle, late, start, scaling.
import { runRanks } from 'hccl-node/testing';
import { CLI, digits, median, MiB, pathOf, run, runParts, verdict } from './common.js';

const ranks = (shape, args, settings = { fabric: 'none' }) =>
  runRanks(pathOf('ranks.js'), { shape, args, timeoutMs: 0, ...settings });
const worst = (results, key) => Math.max(...results.map((result) => result[key]));

async function baseline() {
  const plain = Number(await run(process.execPath, [pathOf('drivers/plain-ws.js'), String(64 * MiB)]));
  const ours = worst(await ranks(2, { part: 'allReduce', bytes: 64 * MiB, runs: 7 }), 'ms');
  console.log(
    `64 MiB on 2 ranks: ${digits(ours)} ms, stock ws ${digits(plain)} ms; ratio ${verdict(ours / plain, 0.5)}`,
  );
}

async function overlap() {
  const results = await ranks(2, { part: 'overlap' }, { dilation: 1500 });
  const alone = worst(results, 'alone');
  console.log(`an all-reduce takes T = ${digits(alone)} ms. In T:`);
  console.log(`  beside a busy host ${verdict(worst(results, 'host') / alone, 1.15)}`);
  console.log(`  beside a kernel ${verdict(worst(results, 'kernel') / alone, 1.15)}`);
  console.log(`  on the peer of a host that is busy for 3 T ${verdict(results[1].longHost / alone, 1.15)}`);
}

async function fusion() {
  for (const plain of [false, true]) {
    const results = await ranks(4, { part: 'fusion', plain });
    const [oneByOne, grouped] = [worst(results, 'oneByOne'), worst(results, 'grouped')];
    const times = `${digits(oneByOne)} ms one by one, ${digits(grouped)} ms in a group`;
    console.log(
      `2000 x 1 KiB of ${plain ? 'plain' : 'device'} arrays: ${times}; gain ${verdict(oneByOne / grouped, 10, 'at least')}`,
    );
  }
}

async function idle() {
  const results = await ranks(8, { part: 'idle' }, {});
  console.log(
    `an idle rank of 8: MiB ${verdict(worst(results, 'residentMiB'), 120)}, % of a core ${verdict(worst(results, 'cpuPercent'), 2)}`,
  );
}

async function late() {
  const results = await ranks(4, { part: 'late' });
  console.log(
    `1 GiB with one rank late: peak MiB beyond the array ${verdict(worst(results, 'beyondMiB'), 128)}, of which the call adds ${digits(worst(results, 'grownMiB'))}`,
  );
}

async function start() {
  const empty =
    "new (require('worker_threads').Worker)('', { eval: true }).on('online', () => console.log(Date.now()))";
  const [ours, bare] = [[], []];
  for (let turn = 0; turn < 7; turn++) {
    let began = Date.now();
    bare.push(
      Math.max(...(await Promise.all(Array.from({ length: 8 }, () => run(process.execPath, ['-e', empty]))))) - began,
    );
    began = Date.now();
    ours.push(
      (await run(process.execPath, [CLI, 'run', '--ranks', '8', pathOf('drivers/first-barrier.js')])).split(' ')[1] -
        began,
    );
  }
  console.log(
    `8 ranks to their first barrier: ${median(ours)} ms, 8 empty processes ${median(bare)} ms; ratio ${verdict(median(ours) / median(bare), 3)}`,
  );
}

/** An all-reduce moves 2(p - 1)n bytes in all. Growth is over that. */
async function scaling() {
  const measure = async ([size, bytes]) => {
    const results = await ranks(size, { part: 'allReduce', bytes, runs: 5 });
    return { ms: worst(results, 'ms'), memory: size * worst(results, 'peakMiB'), moved: 2 * (size - 1) * bytes };
  };
  const pairs = {
    '4 to 40 ranks, 64 MiB': [
      [4, 64 * MiB],
      [40, 64 * MiB],
    ],
    '64 to 640 MiB, 4 ranks': [
      [4, 64 * MiB],
      [4, 640 * MiB],
    ],
  };
  for (const [name, [from, to]] of Object.entries(pairs)) {
    const [small, large] = [await measure(from), await measure(to)];
    const growth = (key) => verdict(large[key] / small[key] / (large.moved / small.moved), 1);
    console.log(
      `${name}: ${digits(small.ms)} to ${digits(large.ms)} ms. Over the bytes moved, time grows ${growth('ms')} and memory ${growth('memory')}`,
    );
  }
}

await runParts({ baseline, overlap, fusion, idle, late, start, scaling });
