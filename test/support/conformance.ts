// One check for every collective. Expected values come from plain loops over all ranks' inputs.
import assert from 'node:assert/strict';
import { encode } from 'hccl-node';

export const COLLECTIVES =
  'allReduce reduce broadcast allGather allGatherV reduceScatter reduceScatterV scatter gather allToAll allToAllV gatherV scatterV'.split(
    ' ',
  );

// `Array.from` and `flat` would take a third of the time of all conformance tests.
function list(length, make) {
  const items = [];
  for (let i = 0; i < length; i++) items.push(make(i));
  return items;
}
const joined = (blocks) => [].concat(...blocks);

const FOLDS = {
  sum: (a, b) => a + b,
  avg: (a, b) => a + b,
  prod: (a, b) => a * b,
  max: Math.max,
  min: Math.min,
  band: (a, b) => a & b,
  bor: (a, b) => a | b,
  bxor: (a, b) => a ^ b,
};
const GAP = 99;

/** Blocks in reverse order with a gap after each, so that displacements matter. */
function spread(blocks) {
  const displs = blocks.map((_, i) => blocks.slice(i + 1).reduce((at, block) => at + block.length + 1, 0));
  return {
    values: joined(blocks.toReversed().map((block) => block.concat(GAP))),
    counts: blocks.map((block) => block.length),
    displs,
  };
}

/** This rank's input and expected output, and where the smaller buffer lies in the larger when in place. */
function example(collective, rank, size, count, root, op, exclusive) {
  const block = (from, index, length = count) =>
    list(
      length,
      (i) => 1 + ((Math.imul(i + 31 * index + 977 * from + 1, 0x9e3779b1) >>> 20) % (op === 'prod' ? 2 : 13)),
    );
  const reduced = (index, length, ranks = size) =>
    list(ranks, (from) => block(from, index, length))
      .reduce((a, b) => a.map((x, i) => FOLDS[op](x, b[i])))
      .map((x) => (op === 'avg' ? x / ranks : x));
  const uneven = (i) => (i % 3 === 1 ? 0 : count + i);
  const onRoot = (values) => (rank === root ? values : null);
  const [own, at] = [block(rank, 0), rank * count];
  const all = () => joined(list(size, (from) => block(from, 0)));
  const row = () => joined(list(size, (to) => block(rank, to)));
  if (collective === 'allReduce') return { send: own, recv: reduced(0), at: 0 };
  if (collective === 'reduce') return { send: own, recv: onRoot(reduced(0)), at: 0 };
  const before = exclusive ? rank : rank + 1;
  if (collective === 'scan')
    return { send: own, recv: before > 0 ? reduced(0, count, before) : null, at: 0, options: { exclusive } };
  if (collective === 'broadcast') return { send: own, recv: block(root, 0), at: 0 };
  if (collective === 'allGather') return { send: own, recv: all(), at };
  if (collective === 'gather') return { send: own, recv: onRoot(all()), at };
  if (collective === 'scatter') return { send: onRoot(all()), recv: own, at };
  if (collective === 'reduceScatter') return { send: row(), recv: reduced(rank), at };
  if (collective === 'allToAll') return { send: row(), recv: joined(list(size, (from) => block(from, rank))) };
  if (collective === 'allToAllV') {
    const [sends, receives] = [
      (i) => block(rank, i, uneven(2 * rank + i)),
      (i) => block(i, rank, uneven(2 * i + rank)),
    ].map((make) => spread(list(size, make)));
    return {
      send: sends.values,
      recv: receives.values,
      options: {
        sendCounts: sends.counts,
        sendDispls: sends.displs,
        recvCounts: receives.counts,
        recvDispls: receives.displs,
      },
    };
  }
  const gathers = /gather/i.test(collective);
  const { values, ...options } = spread(list(size, (i) => block(gathers ? i : rank, gathers ? 0 : i, uneven(i))));
  const sides = {
    allGatherV: () => ({ send: block(rank, 0, uneven(rank)), recv: values }),
    gatherV: () => ({ send: block(rank, 0, uneven(rank)), recv: onRoot(values) }),
    reduceScatterV: () => ({ send: values, recv: reduced(rank, uneven(rank)) }),
    scatterV: () => ({ send: onRoot(values), recv: block(root, rank, uneven(rank)) }),
  }[collective]();
  return { ...sides, options, at: options.displs[rank] };
}

/** Makes one call and checks it. Gives false if the algorithm does not offer the collective. */
export async function conform(
  comm,
  {
    collective,
    count,
    algorithm,
    root = 0,
    op = 'sum',
    dtype = 'fp32',
    inPlace = false,
    onDevice = false,
    exclusive = false,
  },
) {
  const {
    send: input,
    recv: expected,
    at,
    options,
  } = example(collective, comm.rank, comm.size, count, root, op, exclusive);
  const owned = [];
  const make = (values) => {
    if (!values || !onDevice) return values && encode(dtype, values);
    owned.push(comm.device.alloc(dtype, values.length));
    owned.at(-1).set(encode(dtype, values));
    return owned.at(-1);
  };
  let [send, recv] = [make(input), make(expected?.map(() => GAP) ?? null)];
  const shares = send && recv && at !== undefined && (inPlace || collective === 'broadcast');
  if (shares && send.length >= recv.length) recv = send.subarray(at, at + recv.length);
  else if (shares) {
    recv.set(send, at);
    send = recv.subarray(at, at + send.length);
  }
  const all = { ...options, algorithm, root, op, dtype };
  const where = JSON.stringify({ collective, count, algorithm, root, op, dtype, inPlace, onDevice });
  const same = (array, values) => Buffer.from(array.slice().buffer).equals(Buffer.from(encode(dtype, values).buffer));
  try {
    await (collective === 'broadcast' ? comm.broadcast(send, all) : comm[collective](send, recv, all));
    assert(!recv || same(recv, expected), `wrong result in ${where}`);
    assert(!send || shares || same(send, input), `the send buffer changed in ${where}`);
    return true;
  } catch (error) {
    if (error.code === 'HCCL_E_NOT_SUPPORT') return false;
    throw error;
  } finally {
    for (const array of owned) comm.device.free(array);
  }
}

/** Passes objects and tagged messages round all ranks, and checks them. `length` decides whether an object fits its slot. */
export async function conformMessages(comm, length) {
  const { rank, size } = comm;
  const valueOf = (from, to) => new Map([[from, `${to}`.repeat(length * (from % 2))]]);
  const received = await comm.allToAllObject(list(size, (to) => valueOf(rank, to)));
  assert.deepEqual(
    received,
    list(size, (from) => valueOf(from, rank)),
  );
  const [next, before] = [(rank + 1) % size, (rank + size - 1) % size];
  const data = new Int32Array(1 + length);
  const [object, { peer }] = await Promise.all([
    comm.recvObject('any', { tag: 2 }),
    comm.recv(data, 'any', { tag: 1 }),
    comm.send(
      data.map(() => rank),
      next,
      { tag: 1 },
    ),
    comm.sendObject(valueOf(rank, next), next, { tag: 2 }),
  ]);
  assert.deepEqual([object, peer, data.at(-1)], [{ value: valueOf(before, rank), peer: before }, before, before]);
  return true;
}

export const BARE = 'ring double-ring mesh rhd nhr nb pipeline pairwise star ahc rd tree bruck multi-ring'.split(' ');
export const COMPOSED =
  'mesh+ring ring+rhd nhr+nb rd+rd tree+mesh star+nhr bruck+pairwise mesh+ring+rhd nb+ring+nhr@lanes'.split(' ');

/** Checks every collective by each algorithm, at awkward counts. Gives the collectives that each algorithm offers. */
export async function conformAll(comm, algorithms) {
  const { rank, size } = comm;
  const offered = {};
  let turn = 0;
  const edges = [0, 1, 2, size - 1, size + 1];
  for (const [a, algorithm] of algorithms.entries()) {
    for (const [c, collective] of COLLECTIVES.entries()) {
      // Calls are slow on many ranks, so there the edge cases take turns.
      const counts = [...(size > 4 ? [edges[(a + c) % edges.length]] : edges), 1031];
      for (const [i, count] of counts.entries()) {
        // Ranks mix plain and device arrays, and in and out of place.
        const options = {
          collective,
          algorithm,
          count,
          root: turn++ % size,
          inPlace: (i + rank) % 2 === 0,
          onDevice: (turn + rank) % 3 > 0,
        };
        if (await conform(comm, options)) (offered[algorithm] ??= new Set()).add(collective);
      }
    }
  }
  return offered;
}

/** Makes the same calls over and over, with one rank late for each. Gives how many elements were wrong. */
export async function repeatedSums(comm, counts, { sleep }) {
  const { rank, size, device } = comm;
  let wrong = 0;
  for (const algorithm of ['ring', 'mesh', 'rd']) {
    for (const count of counts) {
      const arrays = [device.alloc('int32', count), device.alloc('int32', count), new Int32Array(count)];
      for (let turn = 0; turn < 6; turn++) {
        const data = arrays[turn % 3];
        for (let i = 0; i < count; i++) data[i] = i * turn + rank;
        // The late rank finds chunks and clearances waiting.
        if (turn % size === rank) await sleep(5);
        await comm.allReduce(data, { algorithm });
        for (let i = 0; i < count; i++) if (data[i] !== size * i * turn + (size * (size - 1)) / 2) wrong++;
      }
    }
  }
  return wrong;
}
