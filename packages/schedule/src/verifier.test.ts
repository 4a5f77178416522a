import { expect, test } from 'vitest';
import { range } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { defineAlgorithm } from './algorithm.js';
import { strict } from './algorithms/strict.js';
import { Catalog } from './catalog.js';
import { proveOn } from './proofs.js';

const catalog = new Catalog();

test.each([...catalog.bare, strict].map((each) => [each.name, each]))(
  '%s is proved for every root, on even and uneven shapes',
  (_, algorithm) => {
    for (const shape of [...range(13).map((i) => i + 1), '2x4', '3x2', '5x1', '8+2', '1+4+2', '2x3x2']) {
      expect(proveOn(algorithm, parseShape(shape))).toBeGreaterThan(0);
    }
    expect(proveOn(algorithm, parseShape(33), undefined, [0, 17, 32])).toBeGreaterThan(0);
  },
);

test('every composition is proved', () => {
  const flat = catalog.flatNames;
  let proofs = 0;
  for (const name of flat.flatMap((inner) => flat.map((outer) => `${inner}+${outer}`))) {
    for (const shape of ['3x2', '1+4+2']) proofs += proveOn(catalog.get(name), parseShape(shape));
    proofs += proveOn(catalog.get(`mesh+${name}`), parseShape('2x2x2'), undefined, [5]);
  }
  expect(proofs).toBeGreaterThan(5000);
});

const steps = (count, write) => (team, data) => {
  for (let s = 0; s < count; s++) {
    team.step();
    write(team, data, s, team.rank);
  }
};

test.each([
  [
    'a ring one step short',
    {
      reduceScatter: steps(2, (t, part, s, r) => [
        t.send(r + 1, part(r - 2 - s)),
        t.recvReduce(r - 1, part(r - 3 - s)),
      ]),
    },
    /rank 0, step 1: slice \[0, 67\) of block 0 ends without the contribution of rank 1/,
  ],
  [
    'a contribution counted twice',
    { allReduce: steps(2, (t, data, s, r) => [t.send(r ^ 1, data), t.recvReduce(r ^ 1, data)]) },
    /step 1: slice .* twice/,
  ],
  [
    'receives before sends',
    { allReduce: steps(2, (t, data, s, r) => (s ? t.send(r ^ 1, data) : t.recvReduce(r ^ 1, data))) },
    /rank 0, step 0: deadlock/,
  ],
  ['a send that nobody receives', { allGather: steps(1, (t, part, s, r) => t.send(r + 1, part(r))) }, /never receives/],
  [
    'ends that name different slices',
    { allGather: steps(1, (t, part, s, r) => [t.send(r + 1, part(r)), t.recv(r - 1, part(r + 1))]) },
    /expects slice .* block \d, but rank \d sends/,
  ],
  [
    'a send of what has not come yet',
    { allGather: steps(1, (t, part, s, r) => t.send(r + 1, part(r - 1))) },
    /rank 0, step 0: it sends slice .* block 3, which it does not hold/,
  ],
  [
    'racing writes',
    { allReduce: steps(1, (t, data) => t.peers().forEach((peer) => [t.send(peer, data), t.recv(peer, data)])) },
    /racing writes/,
  ],
  [
    'an order that differs by rank',
    { allReduce: steps(1, (t, data) => t.peers().forEach((peer) => [t.send(peer, data), t.recvReduce(peer, data)])) },
    /another order/,
  ],
  [
    'a slice outside the data',
    { allReduce: steps(1, (t) => t.send(t.rank + 1, [{ block: 0, start: 0, end: 1e9 }])) },
    /outside the data/,
  ],
  [
    'a team with a member that is not there',
    { allReduce: (t) => t.among([0, 1, 2, 3, 4], () => {}) },
    /among: 4 is not one of the 4 members/,
  ],
  [
    'code that throws',
    { allReduce: steps(1, (t, data) => t.send(t.rank, data)) },
    /rank 0, step 0: a rank cannot be its own peer/,
  ],
])('the verifier rejects %s', (_, methods, message) => {
  expect(() => proveOn(defineAlgorithm({ name: 'broken', ...methods }), parseShape(4))).toThrow(message);
});
