import { builtIn, defineAlgorithm, simulate, verify } from 'hccl-node/algorithms';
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
import { blocksOf } from './support/manual.js';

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

test.each(['my-ring', 'torus'])("the guide's %s is complete", async (name) => {
  const { text: source } = blocksOf('docs/plugins.md').find(({ text }) => text.includes(`name: '${name}'`));
  const file = scratch({ 'ring.mjs': source.replace('hccl-node/algorithms', inRepository('dist/algorithms.js')) });
  expect(await hcclJson(`verify allreduce --plugin ${file('ring.mjs')} --algo ${name} --max-ranks 12`)).toMatchObject({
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

test('a plug-in sees the links and leaves of its own members', () => {
  const fabric = {
    extends: 'a2',
    intraServer: { bandwidthGBps: 30, latencyUs: 1 },
    interServer: { bandwidthGBps: 20, latencyUs: 4, stepUs: 9 },
    leaf: { servers: 2, uplinkGBps: 8, latencyUs: 3 },
    overrides: [{ ranks: [0, 3], bandwidthGBps: 0.7 }],
  };
  let seen;
  function allReduce(team, data) {
    team.among([5, 0, 1, 2, 3], (some) => {
      seen = { leaves: range(5).map((i) => some.leafOf(i)), links: [2, 3, 4, 5].map((to) => some.link(1, to)) };
    });
    builtIn('rhd').allReduce(team, data);
  }
  verify({ name: 'curious', allReduce }, { shapes: ['3x2'], fabric });
  expect(seen.leaves).toEqual([1, 0, 0, 0, 0]);
  expect(seen.links.map(Object.values)).toEqual([
    [30, 1, 0],
    [20, 4, 9],
    [0.7, 4, 9],
    [8, 7, 9],
  ]);
});

test('simulate takes compositions with plug-ins, and auto heeds their range of sizes to the byte', () => {
  const call = { collective: 'allreduce', shape: '2x4', bytes: 2 ** 20 };
  const plugins = [defineAlgorithm({ ...builtIn('ring'), name: 'mine' })];
  expect(simulate('mesh+mine', { ...call, plugins })).toEqual(simulate('mesh+ring', call));

  // Every built-in algorithm would use the slow link.
  const fabric = { extends: 'a2', overrides: [0, 1].map((rank) => ({ ranks: [rank, rank + 2], bandwidthGBps: 0.01 })) };
  fabric.overrides.push({ ranks: [0, 1], bandwidthGBps: 0.01 });
  const chain = (team, data) =>
    team.among([0, 3, 2, 1], (path) => {
      builtIn('ring').reduce(path, data, 3);
      team.among([1, 2, 3, 0], (back) => builtIn('ring').broadcast(back, data, 0));
    });
  const limited = [defineAlgorithm({ name: 'chain', allReduce: chain, minBytes: 1_000_000, maxBytes: 1_000_004 })];
  const isChosen = (bytes) => {
    const options = { collective: 'allreduce', shape: 4, bytes, fabric, plugins: limited };
    return simulate('auto', options).predictedUs === simulate('chain', options).predictedUs;
  };
  expect([999_996, 1_000_000, 1_000_004, 1_000_008].map(isChosen)).toEqual([false, true, true, false]);
});

test('on real ranks, the examples are right, and the detour finds the slow link', async () => {
  const plugins = ['torus', 'detour'].map((name) => inRepository(`apps/examples/${name}.ts`));
  const fabric = { extends: 'a2', overrides: [{ ranks: [3, 4], bandwidthGBps: 1 }] };
  const peers = await onRanks({ shape: 6, plugins, fabric }, async (comm, _, { assert, conform }) => {
    assert(await conform(comm, { collective: 'allReduce', count: 9999, algorithm: 'detour' }));
    const { links } = await comm.stats();
    assert(await conform(comm, { collective: 'allReduce', count: 9999, algorithm: 'torus' }));
    return links.map(({ peer }) => peer).sort();
  });
  expect(peers.slice(3, 5)).toEqual([
    [2, 5],
    [0, 5],
  ]);
});
