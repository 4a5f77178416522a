// The baseline: a two-rank ring all-reduce as one would first write it, on stock `ws` with a JavaScript loop.
// Prints the median time of a call in ms.
import { fork } from 'node:child_process';
import { on, once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { WebSocket, WebSocketServer } from 'ws';
import { median, MiB } from '../common.js';

const [bytes, port] = process.argv.slice(2).map(Number);
const rank = port ? 1 : 0;
const CHUNK = MiB / 4;

async function connect() {
  if (rank === 1) return new WebSocket(`ws://127.0.0.1:${port}`, { perMessageDeflate: false });
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  await once(server, 'listening');
  fork(fileURLToPath(import.meta.url), [bytes, server.address().port].map(String));
  const [socket] = await once(server, 'connection');
  server.close();
  return socket;
}

const ws = await connect();
const messages = on(ws, 'message');
if (rank === 1) await once(ws, 'open');

const data = new Float32Array(bytes / 4);
const halves = [data.subarray(0, data.length / 2), data.subarray(data.length / 2)];

function add(into, at, chunk) {
  for (let i = 0; i < chunk.length; i++) into[at + i] += chunk[i];
}

async function exchange(out, into, reduces) {
  let written;
  for (let at = 0; at < out.length; at += CHUNK)
    written = new Promise((resolve) => ws.send(out.subarray(at, at + CHUNK), resolve));
  for (let at = 0; at < into.length; at += CHUNK) {
    const [message] = (await messages.next()).value;
    const aligned = message.byteOffset % 4 === 0 ? message : new Uint8Array(message);
    const chunk = new Float32Array(aligned.buffer, aligned.byteOffset, aligned.length / 4);
    if (reduces) add(into, at, chunk);
    else into.set(chunk, at);
  }
  await written;
}

const times = [];
for (let run = 0; run < 9; run++) {
  data.fill(rank + 1);
  ws.send('ready');
  await messages.next();
  const start = performance.now();
  await exchange(halves[1 - rank], halves[rank], true);
  await exchange(halves[rank], halves[1 - rank], false);
  if (run >= 2) times.push(performance.now() - start);
  if (data.some((value) => value !== 3)) throw new Error('wrong result');
}
if (rank === 0) console.log(median(times));
ws.close();
