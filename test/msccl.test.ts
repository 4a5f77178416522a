import { truncateSync } from 'node:fs';
import { loadPlugin, simulate } from 'hccl-node/algorithms';
import { expect, test } from 'vitest';
import { importMsccl } from '@hccl/schedule/msccl';
import { hccl, hcclJson, onRanks, range, scratch } from './support/index.js';
import { MSCCL_FILES, mscclFile } from './support/msccl.js';

const { ring, pairs } = MSCCL_FILES;
const PLACE = /GPU \d+, thread block \d+, step \d+/;
const load = (text) => importMsccl('x.xml', text);

test('MSCCL files run on real ranks, at any count and root, in place or not, and inside a composition', async () => {
  const file = scratch(
    Object.fromEntries(Object.entries(MSCCL_FILES).map(([name, text]) => [`My ${name}_1.xml`, text])),
  );
  const plugins = Object.keys(MSCCL_FILES).map((name) => file(`My ${name}_1.xml`));
  const [ran] = await onRanks({ shape: '2x3', plugins }, async (world, _, { conform }) => {
    const comm = await world.split(Math.floor(world.rank / 3));
    const calls = { ring: 'allReduce', pairs: 'reduceScatterV', gather: 'allGather', chain: 'broadcast' };
    const results = [];
    for (const [name, collective] of Object.entries(calls))
      for (const [root, count] of [1, 77, 100_000].entries())
        results.push(await conform(comm, { collective, count, root, inPlace: root === 1, algorithm: `my-${name}-1` }));
    for (const algorithm of ['my-ring-1+rd', 'my-ring-1'])
      results.push(await conform(world, { collective: 'allReduce', count: 999, algorithm }));
    return results;
  });
  expect(ran).toEqual([...Array(13).fill(true), false]);
});

test("a ring in MSCCL takes a ring's steps and time", async () => {
  const fabric = { extends: 'a2', intraServer: { bandwidthGBps: 1, latencyUs: 0 }, callUs: 0 };
  const algorithm = await loadPlugin(scratch({ 'r.xml': ring })('r.xml'));
  // Four steps of 1,000 bytes at 1 GB/s.
  const simulated = simulate(algorithm, { collective: 'allreduce', shape: 3, bytes: 3000, fabric });
  expect(simulated).toEqual({ steps: 4, predictedUs: expect.closeTo(4) });
});

test("it has the file's range of sizes, and runs outside that when it is named", async () => {
  const file = scratch({ 'r.xml': ring.replace('inplace=', 'minBytes="2000" maxBytes="3000" inplace=') });
  expect(await loadPlugin(file('r.xml'))).toMatchObject({ name: 'r', minBytes: 2000, maxBytes: 3000 });
  const { steps } = await hcclJson(`show allreduce --ranks 3 --plugin ${file('r.xml')} --algo r --bytes 12`);
  expect(steps.map((moves) => moves.map(({ bytes }) => bytes))).toEqual(Array(4).fill([4, 4, 4]));
});

test('a file with no maxBytes ends at 128 MiB, and one with 0 has no end', () => {
  expect(load(ring).maxBytes).toBe(134_217_728);
  expect(load(ring.replace('inplace=', 'maxBytes="0" inplace=')).maxBytes).toBe(Infinity);
});

/** An all-to-all in which no step moves a GPU's own chunk. */
const withCopies = (inputOf) =>
  mscclFile({ coll: 'alltoall', ngpus: 2, chunks: 2, buffers: [2, 2, 0] }, (gpu) => [
    {
      send: 1 - gpu,
      recv: 1 - gpu,
      steps: [
        ['s', `i${1 - gpu}`],
        ['r', `o${1 - gpu}`],
      ],
    },
  ]).replace(/<gpu id="(\d)".*/g, (tag, gpu) => `${tag}<copy i_off="${inputOf(gpu)}" o_off="${gpu}"/>`);

test('a <copy> fills the output before the first step', () => {
  const text = withCopies((gpu) => gpu);
  expect(load(text)).toHaveProperty('allToAll');
  expect(() => load(text.replace(/<copy.*/g, ''))).toThrow('no thread block has a step that writes it');
});

const hop = (peer, type, place = 'i0') => ({ [type === 's' ? 'send' : 'recv']: peer, steps: [[type, place]] });
const customFile = (chunks, buffers, blocks) =>
  mscclFile({ coll: 'custom', ngpus: blocks.length, chunks, buffers }, (gpu) => blocks[gpu]);
const afterFirst = ({ steps: [[type, place]], ...block }) => ({
  ...block,
  steps: [[type, place, place, { after: [0, 0] }]],
});

/** GPU 3 is the root, though GPU 0 sends more. */
const throughHub = customFile(
  1,
  [1, 0, 0],
  [
    [hop(3, 'r'), ...[1, 2, 4].map((peer) => afterFirst(hop(peer, 's')))],
    [hop(0, 'r')],
    [hop(0, 'r')],
    [hop(0, 's')],
    [hop(0, 'r')],
  ],
);
/** GPU 0 also gets a chunk that is of no use to it. */
const wasteful = customFile(
  3,
  [0, 3, 1],
  [
    [hop(1, 's', 'o0'), hop(2, 'r', 's0')],
    [hop(0, 'r', 'o0'), hop(2, 'r', 'o2')],
    [hop(1, 's', 'o2'), hop(0, 's', 'o2')],
  ],
);

test.each([
  ['allReduce', ring],
  ['reduceScatter', pairs],
  ['allGather', MSCCL_FILES.gather],
  ['allToAll', withCopies((gpu) => gpu)],
  ['broadcast', throughHub],
  ['reduce', customFile(1, [1, 0, 0], [[hop(1, 's')], [hop(0, 'rrc')]])],
  ['scatter', customFile(2, [2, 0, 0], [[hop(1, 'r', 'i0')], [hop(0, 's', 'i0')]])],
  ['gather', wasteful],
])('a custom file is known for a %s by its result', (method, text) => {
  expect(load(text.replace(/coll="\w+"/, 'coll="custom"'))).toHaveProperty(method);
});

/** Every file in which one attribute that matters to one step has another value. */
function* withOneChange(text) {
  const lines = text.split('\n');
  for (const [i, line] of lines.entries()) {
    const [, type] = /type="(\w+)"/.exec(line) ?? [];
    if (!type) continue;
    const next = (name) => line.replace(new RegExp(`(?<= ${name}=")\\d+`), (value) => (Number(value) + 1) % 3);
    const changes = [
      ...['s', 'r', 'rcs', 'rrc', 'rrs', 're', 'cpy', 'nop'].map((other) => line.replace(`"${type}"`, `"${other}"`)),
      ...(['r', 'rcs', 'nop'].includes(type) ? [] : [next('srcoff')]),
      ...(['s', 'rrs', 'nop'].includes(type) ? [] : [next('dstoff')]),
      ...(type === 'nop' ? [] : [next('cnt')]),
      line.replace(/depid="\d+"/, 'depid="-1"'),
    ];
    for (const changed of changes) if (changed !== line) yield lines.with(i, changed).join('\n');
  }
}

test.each(['ring', 'pairs', 'gather'])('%s is refused with any one step changed', (name) => {
  const changed = [...withOneChange(MSCCL_FILES[name])];
  expect(changed.length).toBeGreaterThan(80);
  for (const text of changed) expect(() => load(text), text).toThrow(/^GPU \d/);
});

const onTwo = (steps) =>
  mscclFile({ coll: 'allreduce', ngpus: 2, chunks: 1, buffers: [1, 0, 1] }, (gpu) => [
    { send: 1 - gpu, recv: 1 - gpu, steps },
  ]);

const allAtOnce = mscclFile({ coll: 'allreduce', ngpus: 3, chunks: 1, buffers: [1, 1, 2] }, (gpu) => [
  ...[1, 2].map((distance) => {
    const peer = (gpu + distance) % 3;
    return {
      send: peer,
      recv: peer,
      steps: [
        ['s', 'i0'],
        ['r', `s${distance - 1}`],
      ],
    };
  }),
  { steps: [['cpy', 'i0', 'o0'], ...range(2).map((i) => ['re', `s${i}`, 'o0', { after: [i, 1] }])] },
]);

test.each([
  ['a race', pairs.replace('depid="1"', 'depid="-1"'), /^GPU 0, thread block 2, step 3: it (races|reads s\[2\])/],
  [
    'a wait for no flag',
    pairs.replace(/(type="r".*hasdep=)"1"/, '$1"0"'),
    /^GPU 0, thread block 2, step 2: .*lacks hasdep/,
  ],
  [
    'a deadlock',
    onTwo([
      ['r', 's0'],
      ['s', 'i0'],
    ]),
    /step \d: deadlock/,
  ],
  [
    'a sum that is not stored',
    onTwo([
      ['s', 'i0'],
      ['rrc', 'i0', 's0'],
    ]),
    /^GPU 0: .*lacks the contribution of GPU 1/,
  ],
  [
    'a useless message',
    onTwo([
      ['s', 'i0'],
      ['s', 'i0'],
      ['r', 's0'],
      ['rrc', 'i0'],
    ]),
    /step 2: .*cannot express/,
  ],
  ['sums in several orders', allAtOnce, /^GPU \d, thread block \d, step 1: .*another order/],
  ['an unknown type', ring.replace('"rrs"', '"put"'), /^GPU 0, thread block 0, step 1: type is "put"/],
  ['a missing step', ring.replace(/<step s="2".*/, ''), /^GPU 0, thread block 0, step 2: it is missing/],
  ['a cut', ring.slice(0, ring.lastIndexOf('type="rrcs"')), /GPU 2, thread block 0, step 2: the file is cut off/],
  ['bad XML', ring.replace('"rrs"', 'rrs'), /GPU 0, thread block 0, step 1: this is not valid XML.*line 6/],
  ['another collective', ring.replace('allreduce', 'scan'), /coll is "scan"/],
  ['a custom result', ring.replace('allreduce', 'custom').replace('"rrcs"', '"rcs"'), /"custom", .* none of allreduce/],
  ['a copy of the wrong chunk', withCopies((gpu) => 1 - gpu), /^GPU 0: chunk 0 of the output/],
  ['a copy past the buffers', withCopies(() => 2), /^GPU 0, a <copy>: i_off is "2"/],
  ['an unknown element', ring.replace('<tb ', '<fence/><tb '), /^GPU 0: it holds a "fence"/],
  ['too many GPUs', ring.replace('ngpus="3"', 'ngpus="9999"'), /ngpus is "9999"/],
  ['deep nesting', '<a>'.repeat(100_000), /nested too deeply/],
  ['an entity', '<!DOCTYPE a [<!ENTITY e SYSTEM "file:///etc/passwd">]><algo coll="&e;"></algo>', /not valid XML/],
  ['JSON', '{ "name": "allreduce" }', /MSCCL\+\+/],
])('a file with %s is refused', (_, text, message) => expect(() => load(text)).toThrow(message));

test('the command reads a file from Windows, and refuses one that is wrong or too large', async () => {
  const file = scratch({
    'windows.xml': Buffer.from(
      `\ufeff<?xml version="1.0" encoding="UTF-16"?>\r\n${ring.replaceAll('\n', '\r\n')}`,
      'utf16le',
    ),
    'wrong.xml': ring.replace('"rrcs"', '"rcs"'),
    'huge.xml': '',
  });
  truncateSync(file('huge.xml'), 2 ** 26);
  const verify = (name) => hccl(`verify --ranks 3 --algo ${name} --plugin ${file(`${name}.xml`)}`);
  expect(await verify('windows')).toMatchObject({ status: 0, stdout: expect.stringContaining('proved') });
  expect(await verify('wrong')).toMatchObject({ status: 2, stderr: expect.stringMatching(PLACE) });
  expect(await verify('huge')).toMatchObject({ status: 2, stderr: expect.stringContaining('the limit is 32 MiB') });
});
