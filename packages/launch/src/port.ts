// Finds a port for the root of a job on this machine.
import { createServer, type Server } from 'node:net';
import { HcclError } from '@hccl/base';

// Below the ephemeral range, so that no outgoing connection takes the port before rank 0 has bound it.
const FIRST = 20000;
const PAIRS = 4500;
const ATTEMPTS = 200;

function bind(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.on('error', () => resolve(undefined)).listen(port, '127.0.0.1', () => resolve(server));
  });
}

/** A free port for a job's root. The port above it is held as a lock, so that two launchers never pick the same. */
export async function reservePort(): Promise<{ port: number; release(): void }> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = FIRST + 2 * Math.floor(Math.random() * PAIRS);
    const lock = await bind(port + 1);
    const trial = lock && (await bind(port));
    if (trial) {
      await new Promise((resolve) => trial.close(resolve));
      return { port, release: () => lock.close() };
    }
    lock?.close();
  }
  throw new HcclError('HCCL_E_UNAVAIL', `no free port on 127.0.0.1 from ${FIRST} to ${FIRST + 2 * PAIRS}`);
}
