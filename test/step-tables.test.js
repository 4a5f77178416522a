// Peers and bytes through stats(), against HCCL's step tables worked out by hand.
import { expect, test } from 'vitest';
import { onRanks } from './support/index.js';

const UNIT = 128 * 1024;

/** For each call, what every rank sent, as "peer:units" by peer. Sizes are in units of 128 KiB. */
async function sent(shape, calls) {
  const byRank = await onRanks({ shape, args: { calls, UNIT } }, async (comm, { calls, UNIT }) => {
    const rows = [];
    for (const [collective, algorithm, send, recv] of calls) {
      const fresh = await comm.subComm(comm.worldRanks);
      const arrays = [send, recv].filter(Boolean).map((units) => new Uint8Array(units * UNIT));
      await fresh[collective](...arrays, { algorithm });
      const { links } = await fresh.stats();
      rows.push(
        links
          .filter((link) => link.bytesSent > 0)
          .map((link) => `${link.peer}:${link.bytesSent / UNIT}`)
          .join(' '),
      );
    }
    return rows;
  });
  return calls.map((_, i) => byRank.map((rows) => rows[i]));
}

/** The same pattern from every rank of five. */
const rotated = (byOffset) =>
  [0, 1, 2, 3, 4].map((rank) =>
    Object.entries(byOffset)
      .map(([offset, units]) => `${(rank + 5 + Number(offset)) % 5}:${units}`)
      .sort()
      .join(' '),
  );

test('flat algorithms on five ranks', async () => {
  const table = [
    [['allReduce', 'ring', 5], rotated({ 1: 8 })],
    [['allReduce', 'double-ring', 5], rotated({ 1: 4, [-1]: 4 })],
    [['allReduce', 'mesh', 5], rotated({ 1: 2, 2: 2, 3: 2, 4: 2 })],
    [['reduceScatter', 'nhr', 5, 1], rotated({ [-1]: 2, [-2]: 1, [-4]: 1 })],
    [['allGather', 'nhr', 1, 5], rotated({ 4: 1, 2: 1, 1: 2 })],
    [['reduceScatter', 'nb', 5, 1], rotated({ 1: 2, 2: 1, 4: 1 })],
    [['allGather', 'nb', 1, 5], rotated({ 1: 1, 2: 2, 4: 1 })],
    [['allToAll', 'pairwise', 5, 5], rotated({ 1: 1, 2: 1, 3: 1, 4: 1 })],
    [['allToAll', 'bruck', 5, 5], rotated({ 1: 2, 2: 2, 4: 1 })],
    [
      ['allReduce', 'rhd', 4],
      ['1:4 2:2 3:4', '0:4', '0:2 4:4', '0:4 4:2', '2:4 3:2'],
    ],
    [
      ['allReduce', 'rd', 1],
      ['1:1 2:1 3:1', '0:1', '0:1 4:1', '0:1 4:1', '2:1 3:1'],
    ],
    [
      ['broadcast', 'rhd', 1],
      ['1:1 2:1 3:1', '', '', '4:1', ''],
    ],
    [
      ['allReduce', 'nhr', 2],
      ['1:2 2:2 4:2', '0:2', '0:2 3:2', '2:2', '0:2'],
    ],
    [
      ['scatter', 'nhr', 5, 1],
      ['1:1 3:1 4:2', '', '', '', '2:1'],
    ],
    [
      ['broadcast', 'nb', 1],
      ['1:1 2:1 4:1', '3:1', '', '', ''],
    ],
    [
      ['broadcast', 'ring', 1],
      ['1:1', '2:1', '3:1', '4:1', ''],
    ],
    [
      ['reduce', 'star', 1, 1],
      ['', '0:1', '0:1', '0:1', '0:1'],
    ],
    [
      ['allReduce', 'tree', 2],
      ['1:1 3:1 4:1', '0:1 2:1', '1:1 3:2 4:1', '0:1 2:2 4:1', '0:1 2:1 3:1'],
    ],
  ];
  expect(
    await sent(
      5,
      table.map(([call]) => call),
    ),
  ).toEqual(table.map(([, expected]) => expected));
});

test('between servers, a rank talks only to its own position', async () => {
  const rows = await sent('3x2', [
    ['allReduce', 'mesh+ring', 6],
    ['allReduce', 'pipeline', 6],
    ['allGather', 'mesh+ring', 1, 6],
    ['allToAll', 'mesh+pairwise', 6, 6],
  ]);
  expect(rows.map(([, second]) => second)).toEqual(['0:6 3:4', '0:6 5:4', '0:1 3:4', '0:3 3:2 5:2']);
});

test('AHC joins groups of two and three where ownership overlaps', async () => {
  expect(await sent('2+3', [['allReduce', 'ahc', 12]])).toEqual([
    ['1:12 2:4 3:2', '0:12 3:2 4:4', '0:4 3:8 4:8', '0:2 1:2 2:8 4:8', '1:4 2:8 3:8'],
  ]);
});

test('links have kinds, and a call that outruns the machine is host-bound', async () => {
  const [stats] = await onRanks({ shape: '2x2', fabric: 'a2' }, async (comm) => {
    await comm.allReduce(comm.device.alloc('uint8', 2 ** 24), { algorithm: 'mesh+ring' });
    return [await comm.stats(), (await comm.stats()).hostBound];
  });
  const link = (peer, kind, bytes) => ({ peer, kind, bytesSent: bytes, bytesReceived: bytes });
  expect(stats).toEqual([{ links: [link(1, 'hccs', 2 ** 24), link(2, 'roce', 2 ** 23)], hostBound: true }, false]);
});

// A busy machine can only make these slower, so they hold on any.
test('nothing arrives sooner than the fabric allows, and groups on one link compete', async () => {
  const level = { bandwidthGBps: 0.01, latencyUs: 50_000 };
  const fabric = { intraServer: level, interServer: level, hostLink: level };
  const results = await onRanks({ shape: 2, fabric }, async (comm) => {
    const { device } = comm;
    const [other, a, b] = [await comm.subComm([0, 1]), device.alloc('uint8', 1e6), device.alloc('uint8', 1e6)];
    const span = async (action) => {
      const start = Date.now();
      await action();
      return [start, Date.now()];
    };
    const alone = await span(() => comm.allReduce(a, { algorithm: 'rd' }));
    await comm.barrier();
    const shared = await span(() =>
      Promise.all([comm.allReduce(a, { algorithm: 'rd' }), other.allReduce(b, { algorithm: 'rd' })]),
    );
    return [alone, shared, await span(() => device.copy(a, new Uint8Array(1e6)))];
  });
  const ms = (i) => Math.max(...results.map((each) => each[i][1])) - Math.min(...results.map((each) => each[i][0]));
  [150, 250, 150].forEach((least, i) => expect(ms(i)).toBeGreaterThanOrEqual(least - 1));
});
