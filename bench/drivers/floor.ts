// The floor: an awaited all-reduce of a plain array in our design, with nothing else. The main thread copies the array into
// shared memory, a worker reduces it over bare TCP with no framing and no checks, and the main thread copies it back.
// Its arguments are the compiled floor-sum.ts, its rank, the referee's port, and a port for each rank. It answers the
// referee as driver.h does, for one size in a job.
import { on, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';

const PIECE = 64 * 1024;
/** How far a rank's terms may run ahead of its peer's, so that what is in flight stays in the processor's cache. */
const WINDOW = 16 * PIECE;
const INBOX = WINDOW + 3 * PIECE;
const PAGE = 64 * 1024;
/** A rank dials each peer twice: for the terms of its own slice, and for the sums of the peer's. */
const [TERMS, SUMS] = [0, 1];

const [rank, refereePort, ...ports] = process.argv.slice(3).map(Number);
const size = ports.length;
const peers = [...ports.keys()].filter((peer) => peer !== rank);
/** Ranks end without a goodbye, which resets their connections. */
const ignore = () => {};

/** Only a socket that dials can read into a given buffer, so receivers dial. */
async function dial(peer: number, kind: number, buffer: () => Uint8Array, onRead: (bytes: number) => void) {
  function callback(bytes: number): boolean {
    onRead(bytes);
    return true;
  }
  for (;;) {
    const socket = connect({
      port: ports[peer],
      host: '127.0.0.1',
      onread: { buffer, callback },
    });
    if (await once(socket, 'connect').catch(() => sleep(10)))
      return socket.on('error', ignore).write(Uint8Array.of(kind, rank));
  }
}

/** Gives the sockets to write to, by kind and by peer. */
async function accept(): Promise<Socket[][]> {
  const connections = on(createServer({ noDelay: true }).listen(ports[rank], '127.0.0.1'), 'connection');
  const sockets: Socket[][] = [[], []];
  for (let n = 0; n < 2 * peers.length; n++) {
    const [socket] = (await connections.next()).value;
    const [[kind, peer]] = await once(socket, 'data');
    sockets[kind][peer] = socket.on('error', ignore);
  }
  return sockets;
}

/**
 * Each rank sums a slice, and sends every piece of it to all as soon as that is whole. Rank 0's slice is all of a small
 * array, but two ranks simply swap one, and both sum it.
 */
async function work({ heap, bytes }: { heap: WebAssembly.Memory; bytes: number }): Promise<void> {
  const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), { env: { memory: heap } });
  const add = instance.exports.add as (sums: number, terms: number, bytes: number) => void;
  const memory = heap.buffer;
  const small = bytes <= PIECE;
  const swaps = small && size === 2;
  const slices = ports.map((_, owner) =>
    small
      ? Buffer.from(memory, 0, owner === 0 || swaps ? bytes : 0)
      : Buffer.from(memory, (owner * bytes) / size, bytes / size),
  );
  const own = slices[rank];
  const ownAt = own.byteOffset;
  const owners = peers.filter((peer) => slices[peer].length > 0);
  const added = peers.map(() => own.length);
  const sent = ports.map(() => 0);
  /** `left` counts the slices that are not whole yet, and the writes that still need the memory. */
  let [whole, left] = [0, 0];

  function finishOne(): void {
    if (--left === 0) parentPort!.postMessage(0);
  }
  function write(socket: Socket, data: Uint8Array): void {
    socket.write(data);
    if (socket.writableLength === 0) return;
    left++;
    socket.write('', finishOne);
  }
  function sendTerms(owner: number, limit: number): void {
    const slice = slices[owner];
    const end = Math.min(limit, slice.length);
    if (end - sent[owner] < (end === slice.length ? 1 : PIECE)) return;
    write(outlets[TERMS][owner], small ? slice : slice.subarray(sent[owner], end));
    sent[owner] = end;
  }
  function passOn(): void {
    const least = Math.min(...added);
    if (least < own.length && least - whole < PIECE) return;
    const piece = small ? own : own.subarray(whole, least);
    if (!swaps) for (const peer of peers) write(outlets[SUMS][peer], piece);
    whole = least;
    if (whole === own.length) finishOne();
  }
  /** Gives a function that adds the terms that came before this rank began its call. */
  async function readTerms(peer: number, p: number): Promise<() => void> {
    const inboxAt = bytes + p * INBOX;
    const inbox = new Uint8Array(memory, inboxAt, INBOX);
    let [from, to] = [0, 0];
    function take(): void {
      const taken = Math.min(to - from, own.length - added[p]) & ~3;
      if (taken === 0) return;
      add(ownAt + added[p], inboxAt + from, taken);
      from += taken;
      added[p] += taken;
      sendTerms(peer, added[p] + WINDOW);
      passOn();
    }
    // Reading into the front again keeps the pieces in the processor's cache.
    const front = inbox.subarray(0, PIECE);
    function room(): Uint8Array {
      if (from > 0) {
        if (to > from) inbox.copyWithin(0, from, to);
        to -= from;
        from = 0;
      }
      return to === 0 ? front : inbox.subarray(to, to + PIECE);
    }
    await dial(peer, TERMS, room, (read) => {
      to += read;
      take();
    });
    return take;
  }
  function readSums(peer: number) {
    const slice = slices[peer];
    let at = 0;
    const room = () => (at === 0 ? slice : slice.subarray(at));
    return dial(peer, SUMS, room, (read) => {
      at = (at + read) % slice.length;
      if (at === 0) finishOne();
    });
  }

  const [outlets, takers] = await Promise.all([accept(), Promise.all(peers.map(readTerms)), ...peers.map(readSums)]);
  parentPort!.on('message', () => {
    left = Number(own.length > 0) + (swaps ? 0 : owners.length);
    whole = 0;
    added.fill(0);
    sent.fill(0);
    for (const owner of owners) sendTerms(owner, WINDOW);
    if (own.length > 0) for (const take of takers) take();
  });
  parentPort!.postMessage(0);
}

/** Starts the worker, and gives a function that all-reduces `data`. */
async function prepare(data: Float32Array): Promise<() => Promise<void>> {
  const bytes = data.byteLength;
  const pages = Math.ceil((bytes + peers.length * INBOX) / PAGE);
  const heap = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  const worker = new Worker(new URL(import.meta.url), { argv: process.argv.slice(2), workerData: { heap, bytes } });
  await once(worker, 'message');
  const [plain, shared] = [Buffer.from(data.buffer), Buffer.from(heap.buffer, 0, bytes)];
  // `set` copies shared memory a word at a time, and `fill` as memcpy does.
  const copy = (to: Buffer, from: Buffer) => (from.length > 1024 ? to.fill(from) : to.set(from));
  let onDone: (value: void) => void;
  worker.on('message', () => onDone());
  return async () => {
    copy(shared, plain);
    worker.postMessage(0);
    await new Promise((resolve) => (onDone = resolve));
    copy(plain, shared);
  };
}

async function obey(): Promise<void> {
  let data: Float32Array, allReduce: () => Promise<void>;
  async function answer(word: string, number: number): Promise<number> {
    if (word === 'check') {
      for (let i = 0; i < data.length; i++) data[i] = (i % 251) + rank;
      await allReduce();
      return data.filter((value, i) => value !== size * (i % 251) + (size * (size - 1)) / 2).length;
    }
    if (word === 'time') {
      // This call stands for the barrier.
      await allReduce();
      const start = performance.now();
      for (let n = 0; n < number; n++) await allReduce();
      return (1000 * (performance.now() - start)) / number;
    }
    data = new Float32Array(number / 4);
    allReduce = await prepare(data);
    return 0;
  }
  const referee = connect(refereePort, '127.0.0.1');
  referee.write(`${process.pid}\n`);
  for await (const line of createInterface(referee)) {
    const [word, number] = line.split(' ');
    referee.write(`${await answer(word, Number(number))}\n`);
  }
  process.exit(0);
}

await (isMainThread ? obey() : work(workerData));
