// One check for every collective. Expected values come from plain loops over all ranks' inputs.
import assert from 'node:assert/strict';
import { encode } from 'hccl-node';

export const COLLECTIVES =
  'allReduce reduce broadcast allGather allGatherV reduceScatter reduceScatterV scatter gather allToAll allToAllV'.split(
    ' ',
  );

const list = (length, make) => Array.from({ length }, (_, i) => make(i));
const FOLDS = { sum: (a, b) => a + b, avg: (a, b) => a + b, prod: (a, b) => a * b, max: Math.max, min: Math.min };
const GAP = 99;

/** Blocks in reverse order with a gap after each, so that displacements matter. */
function spread(blocks) {
  const displs = blocks.map((_, i) => blocks.slice(i + 1).reduce((at, block) => at + block.length + 1, 0));
  return {
    values: blocks.toReversed().flatMap((block) => [...block, GAP]),
    counts: blocks.map((block) => block.length),
    displs,
  };
}

/** This rank's input and expected output, and where the smaller buffer lies in the larger when in place. */
function example(collective, rank, size, count, root, op) {
  const block = (from, index, length = count) =>
    list(
      length,
      (i) => 1 + ((Math.imul(i + 31 * index + 977 * from + 1, 0x9e3779b1) >>> 20) % (op === 'prod' ? 2 : 13)),
    );
  const reduced = (index, length) =>
    list(size, (from) => block(from, index, length))
      .reduce((a, b) => a.map((x, i) => FOLDS[op](x, b[i])))
      .map((x) => (op === 'avg' ? x / size : x));
  const uneven = (i) => (i % 3 === 1 ? 0 : count + i);
  const onRoot = (values) => (rank === root ? values : null);
  const [own, all, at] = [block(rank, 0), list(size, (from) => block(from, 0)).flat(), rank * count];
  if (collective === 'allReduce') return { send: own, recv: reduced(0), at: 0 };
  if (collective === 'reduce') return { send: own, recv: onRoot(reduced(0)), at: 0 };
  if (collective === 'broadcast') return { send: own, recv: block(root, 0), at: 0 };
  if (collective === 'allGather') return { send: own, recv: all, at };
  if (collective === 'gather') return { send: own, recv: onRoot(all), at };
  if (collective === 'scatter') return { send: onRoot(all), recv: own, at };
  const row = list(size, (to) => block(rank, to)).flat();
  if (collective === 'reduceScatter') return { send: row, recv: reduced(rank), at };
  if (collective === 'allToAll') return { send: row, recv: list(size, (from) => block(from, rank)).flat() };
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
  const gathers = collective === 'allGatherV';
  const { values, ...options } = spread(list(size, (i) => block(gathers ? i : rank, gathers ? 0 : i, uneven(i))));
  const sides = gathers
    ? { send: block(rank, 0, uneven(rank)), recv: values }
    : { send: values, recv: reduced(rank, uneven(rank)) };
  return { ...sides, options, at: options.displs[rank] };
}

/** Makes one call and checks it. Gives false if the algorithm does not offer the collective. */
export async function conform(
  comm,
  { collective, count, algorithm, root = 0, op = 'sum', dtype = 'fp32', inPlace = false, onDevice = false },
) {
  const { send: input, recv: expected, at, options } = example(collective, comm.rank, comm.size, count, root, op);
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
