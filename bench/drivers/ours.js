// Our side of the comparison, step for step as in driver.h.

const WIDE = new Set(['allGather', 'allToAll', 'reduceScatter']);

function prepare(comm, { collective, bytes, plain, algorithm }) {
  const { rank, size, device } = comm;
  const [count, block] = [bytes / 4, bytes / 4 / size];
  const make = () => (plain ? new Float32Array(count) : device.alloc('fp32', count));
  const send = make();
  const recv = WIDE.has(collective) ? make() : send;
  const input = collective === 'allGather' ? send.subarray(0, block) : send;
  const output = collective === 'reduceScatter' ? recv.subarray(0, block) : recv;
  const options = algorithm && { algorithm };
  const call = WIDE.has(collective)
    ? () => comm[collective](input, output, options)
    : () => comm[collective](send, options);
  const expected = {
    allReduce: (i) => size * (i % 251) + (size * (size - 1)) / 2,
    reduceScatter: (i) => size * ((rank * block + i) % 251) + (size * (size - 1)) / 2,
    broadcast: (i) => i % 251,
    allGather: (i) => ((i % block) % 251) + Math.floor(i / block),
    allToAll: (i) => ((rank * block + (i % block)) % 251) + Math.floor(i / block),
  }[collective];
  async function checkedCall() {
    recv.fill(-1);
    for (let i = 0; i < count; i++) send[i] = (i % 251) + rank;
    await call();
    let wrong = 0;
    for (let i = 0; i < output.length; i++) if (output[i] !== expected(i)) wrong++;
    return wrong;
  }
  return { call, checkedCall, free: () => plain || new Set([send, recv]).forEach((array) => device.free(array)) };
}

export default async function (comm, cases) {
  const max = async (value) => {
    const array = Float64Array.of(value);
    await comm.allReduce(array, { op: 'max' });
    return array[0];
  };
  const results = [];
  for (const each of cases) {
    const { call, checkedCall, free } = prepare(comm, each);
    const repeat = async () => {
      let last;
      for (let n = 0; n < each.calls; n++) last = each.awaited ? await call() : call();
      await last;
    };
    const wrong = await checkedCall();
    await repeat();
    await comm.barrier();
    const start = performance.now();
    await repeat();
    const us = await max((1000 * (performance.now() - start)) / each.calls);
    results.push({ us, wrong: await max(wrong + (await checkedCall())) });
    free();
  }
  return results;
}
