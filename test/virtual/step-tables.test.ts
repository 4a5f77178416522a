// Peers and bytes through stats(), against HCCL's step tables worked out by hand.
import { expect, test } from 'vitest';
import { onVirtualRanks } from './job.js';

const UNIT = 128 * 1024;

/** For each call, what every rank sent, as "peer:units" by peer. Sizes are in units of 128 KiB. */
async function sent(shape, calls) {
  const byRank = await onVirtualRanks({ shape }, async (comm) => {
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
