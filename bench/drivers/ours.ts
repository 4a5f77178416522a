// Our side of the comparison, step for step as in driver.h.
import { connect } from 'node:net';
import { createInterface } from 'node:readline';

const BATCH = 500;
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

/** Queues a batch while the one before it runs, so that the queue neither runs dry nor grows without bound. */
async function backToBack(call, calls) {
  let before, last;
  for (let n = 1; n <= calls; n++) {
    last = call();
    if (n % BATCH > 0) continue;
    await before;
    before = last;
  }
  await last;
}

/** Gives the process's peak memory, in KiB. */
export default async function (comm, { port, awaited, ...mode }) {
  const referee = connect(port, '127.0.0.1');
  referee.write(`${process.pid}\n`);
  let current;
  async function answer(word, number) {
    if (word === 'check') return current.checkedCall();
    if (word === 'time') {
      await comm.barrier();
      const start = performance.now();
      if (awaited) for (let n = 0; n < number; n++) await current.call();
      else await backToBack(current.call, number);
      return (1000 * (performance.now() - start)) / number;
    }
    current?.free();
    current = prepare(comm, { collective: word, bytes: number, ...mode });
    return 0;
  }
  for await (const line of createInterface(referee)) {
    const [word, number] = line.split(' ');
    const result = await answer(word, Number(number));
    await comm.barrier();
    referee.write(`${result}\n`);
  }
  return process.resourceUsage().maxRSS;
}
