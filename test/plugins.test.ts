import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import {
  fixture,
  hccl,
  hcclJson,
  inRepository,
  onRanks,
  range,
  scratch,
  startOnRanks,
  valuesOf,
} from './support/index.js';

const SWING = inRepository('apps/examples/swing.ts');
const BROKEN = fixture('broken-plugin');

test('a plug-in stands beside the built-in algorithms', async () => {
  expect(await hcclJson(`verify --plugin ${SWING} --algo swing,swing+ring --max-ranks 12`)).toMatchObject({ ok: true });
  const offered = await onRanks({ shape: '2x2', plugins: [SWING] }, async (world, _, { conform }) => {
    const odd = await world.split(world.rank < 3 ? 0 : 1);
    const run = (comm, algorithm) => conform(comm, { collective: 'allReduce', count: 999, algorithm });
    return [await run(world, 'swing'), await run(world, 'swing+rd'), await run(odd, 'swing')];
  });
  expect(offered[0]).toEqual([true, true, false]);
});

test('a broken plug-in is refused with the rank, step and slice at fault, before it runs', async () => {
  const flaw = /swap is broken.*rank \d, step 0: slice \[0, \d+\)/;
  expect(await hccl(`verify --plugin ${BROKEN} --algo swap --ranks 4`)).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(flaw),
  });
  await expect(onRanks({ shape: 4, plugins: [BROKEN] }, () => {})).rejects.toThrow(flaw);
  const [errors] = await onRanks({ shape: 2, plugins: [BROKEN] }, (comm, _, { failure }) =>
    Promise.all([1e6, 10].map((count) => failure(comm.allReduce(new Float32Array(count), { algorithm: 'swap' })))),
  );
  expect(errors).toMatchObject([
    { code: 'HCCL_E_PARA', fatal: false, message: expect.stringMatching(flaw) },
    'resolved',
  ]);
});

test("the guide's ring is complete", async () => {
  const [, source] = /```js\n([^]*?)```/.exec(readFileSync(inRepository('docs/plugins.md'), 'utf8'));
  const file = scratch({ 'ring.mjs': source.replace('hccl-node/algorithms', inRepository('dist/algorithms.js')) });
  expect(await hcclJson(`verify allreduce --plugin ${file('ring.mjs')} --algo my-ring --max-ranks 9`)).toMatchObject({
    ok: true,
  });
});

test('auto passes over a plug-in that fails its proof, with a warning', async () => {
  const ranks = await startOnRanks({ shape: 2, plugins: [BROKEN] }, async (comm) => {
    const data = new Float32Array(1e6).fill(1);
    await comm.allReduce(data);
    return data.at(-1);
  });
  expect(await valuesOf(ranks)).toEqual([2, 2]);
  expect(ranks.output(0)).toMatch(/swap is broken/);
  const plan = await hcclJson(`plan allreduce --ranks 2 --bytes 4000000 --plugin ${BROKEN}`);
  expect(plan.candidates.map(({ algorithm }) => algorithm)).not.toContain('swap');
});

test('ranks whose copies of a plug-in write different schedules disagree', async () => {
  const results = await onRanks({ shape: 2, plugins: [fixture('differing-plugin')] }, (comm, _, { failure }) =>
    failure(comm.allReduce(new Int32Array(10), { algorithm: 'halves' })),
  );
  expect(results).toMatchObject(
    range(2).map(() => ({ diagnostic: 'EI0005', message: expect.stringMatching(/schedule/) })),
  );
});

test.each([
  ['when it is loaded', 'export default null.name;', 1],
  ['in a method', "export default { name: 'faulty', allReduce() {\n\n  null.size;\n} };", 3],
])("a plug-in's exception %s keeps its stack", async (_, source, line) => {
  const { stdout, stderr } = await hccl(
    `verify --plugin ${scratch({ 'faulty.mjs': source })('faulty.mjs')} --algo faulty --ranks 2`,
  );
  expect(stdout + stderr).toMatch(new RegExp(`Cannot read properties of null.*\\n +at .*faulty.mjs:${line}:`));
});
