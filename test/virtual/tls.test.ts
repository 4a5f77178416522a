// What crosses the wire under TLS. In memory, a test can see every byte of every connection.
import { expect, test } from 'vitest';
import { VirtualJob } from './job.js';

const SECRET = 'the gradient of a private model. ';

/** Moves the secret in every kind of message, and gives all that any rank has written to any connection. */
async function wireOf(tls) {
  const job = new VirtualJob({ shape: 3, tls, token: 'a token', heartbeatTimeoutMs: 0, instant: true });
  const packets = [];
  job.network.onPacket = (packet) => packets.push(packet);
  await job.run(async (comm) => {
    for (const repeats of [1, 50_000]) {
      const data = Buffer.from(SECRET.repeat(repeats), 'latin1').fill(comm.rank === 0 ? SECRET : 0);
      await comm.broadcast(data);
      expect(data.toString().endsWith(SECRET)).toBe(true);
      expect(await comm.allGatherObject(SECRET.repeat(repeats))).toHaveLength(3);
    }
  });
  return Buffer.concat(packets);
}

test('no payload, and not even the WebSocket upgrade, crosses in the clear', async () => {
  const [plain, encrypted] = [await wireOf(false), await wireOf(true)];
  const telltales = ['private', 'Upgrade', 'machine'];
  expect(telltales.filter((text) => plain.includes(text))).toEqual(telltales);
  expect(telltales.filter((text) => encrypted.includes(text))).toEqual([]);
  expect(encrypted.length).toBeGreaterThan(plain.length);
});
