// The least that an awaited all-reduce on two ranks can cost in our design: the main thread hands an array to a worker,
// which swaps it with its peer over bare TCP, and hands back the sum. Its arguments are its rank, a port for the two
// workers, and the referee's port. It answers the referee as driver.h does.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';

const [rank, peerPort, refereePort] = process.argv.slice(2).map(Number);

async function meetPeer() {
  if (rank === 0) {
    const server = createServer({ noDelay: true }).listen(peerPort, '127.0.0.1');
    return (await once(server, 'connection'))[0];
  }
  for (;;) {
    const socket = connect({ port: peerPort, host: '127.0.0.1', noDelay: true });
    if (await once(socket, 'connect').catch(() => sleep(10))) return socket;
  }
}

async function work() {
  const socket = await meetPeer();
  let [own, received] = [undefined, Buffer.alloc(0)];
  function finish() {
    if (!own || received.length < own.byteLength) return;
    for (let i = 0; i < own.length; i++) own[i] += received.readFloatLE(4 * i);
    received = received.subarray(own.byteLength);
    parentPort.postMessage(own);
    own = undefined;
  }
  socket.on('data', (data) => {
    received = received.length > 0 ? Buffer.concat([received, data]) : data;
    finish();
  });
  parentPort.on('message', (data) => {
    socket.write(Buffer.from(data.slice().buffer));
    own = data;
    finish();
  });
}

async function obey() {
  const worker = new Worker(new URL(import.meta.url), { argv: process.argv.slice(2) });
  let data, onSum;
  worker.on('message', (sum) => onSum(sum));
  async function allReduce(array) {
    worker.postMessage(array);
    array.set(await new Promise((resolve) => (onSum = resolve)));
  }
  async function answer(word, number) {
    if (word === 'check') {
      await allReduce(data.fill(rank + 1));
      return data.filter((value) => value !== 3).length;
    }
    if (word !== 'time') return (data = new Float32Array(number / 4)).length;
    await allReduce(new Float32Array(1));
    const start = performance.now();
    for (let n = 0; n < number; n++) await allReduce(data);
    return (1000 * (performance.now() - start)) / number;
  }
  const referee = connect(refereePort, '127.0.0.1');
  referee.write(`${process.pid}\n`);
  for await (const line of createInterface(referee)) {
    const [word, number] = line.split(' ');
    referee.write(`${await answer(word, Number(number))}\n`);
  }
  process.exit(0);
}

await (isMainThread ? obey() : work());
