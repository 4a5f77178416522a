import { mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { HcclError } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { loadFabric, withValues } from './fabric-file.js';
import { networkOf } from './network.js';
import { sendHop } from './route.js';

test('a fabric file extends a preset, and routes follow its levels and overrides', () => {
  const fabric = loadFabric({
    extends: '910a',
    interServer: { latencyUs: '30' },
    overrides: [{ ranks: [1, 2], bandwidthGBps: 1 }],
  });
  const seats = parseShape('2x8');
  const network = networkOf(fabric, seats);
  const route = (from, to) => network.route(seats[from], seats[to]);
  const port = (from, to) => sendHop(route(from, to));
  expect([route(0, 3), route(0, 4), route(0, 8)].map(({ medium }) => medium)).toEqual(['hccs', 'pcie', 'roce']);
  expect(route(0, 8).latencyMs).toBe(0.03);
  expect(port(0, 8).link.id).toBe(port(0, 9).link.id);
  expect(port(0, 1).link.id).not.toBe(port(0, 2).link.id);
  expect(port(2, 1).msPerByte / port(0, 1).msPerByte).toBeCloseTo(10);
});

test.each([
  [{ extends: 'a2', intraServer: { bandwithGBps: 1 } }, /intraServer has the unknown key "bandwithGBps"/],
  [{ extends: 'a2', interServer: { bandwidthGBps: 0 } }, /interServer.bandwidthGBps is 0/],
  [{ intraServer: { bandwidthGBps: 1, latencyUs: 1 } }, /interServer is missing/],
  [{ extends: 'a3', groupSize: 4 }, /interGroup/],
  [{ extends: 'a2', leaf: { servers: 2 } }, /leaf needs uplinkGBps or oversubscription/],
  [{ extends: 'a2', leaf: { servers: 2, uplinkGBps: 1, oversubscription: 2 } }, /leaf has both/],
  [{ extends: 'a2', leaf: { servers: ['a'], uplinkGBps: 1 } }, /leaf.servers\[0\] is "a", but must be a list/],
  [{ extends: 'a2', interServer: { nicsPerServer: 0 } }, /nicsPerServer is 0/],
  [{ extends: 'a2', regimes: [{ collectives: ['scan'] }] }, /regimes\[0\].collectives\[0\] is "scan"/],
  [{ extends: 'a2', overrides: [{ ranks: [0], level: 'interPod', latencyUs: 1 }] }, /no such level/],
  ['a4', /no preset/],
])('bad fabric %# is refused', (input, message) => expect(() => loadFabric(input)).toThrow(message));

test('a file inherits only the costs that its own figures leave open', () => {
  const call = { name: 'alltoall', bytesPerRank: 1, ranks: 2, spansServers: true };
  const seats = parseShape('2x1');
  const costsOf = (fabric) => {
    const network = networkOf(fabric, seats).forCall(call);
    return [network.callMs, network.route(...seats).stepMs].map((ms) => 1000 * ms);
  };
  const extending = (keys) => costsOf(loadFabric({ extends: 'a2', ...keys }));
  expect(extending({ interServer: { bandwidthGBps: 5 } })).toEqual([120, 60]);
  expect(extending({ interServer: { latencyUs: 5 } })).toEqual([120, 60]);
  expect(extending({ interServer: { bandwidthGBps: 5, latencyUs: 5 } })).toEqual([120, 0]);
  expect(extending({ callUs: 7, interServer: { latencyUs: 5, stepUs: 9 } })).toEqual([7, 9]);
  expect(extending({ intraServer: { bandwidthGBps: 5, latencyUs: 5 } })).toEqual([0, 60]);
  expect(costsOf(withValues(loadFabric('a2'), [['interServer.latencyUs', '5']]))).toEqual([120, 60]);
  expect(costsOf(withValues(loadFabric('a3'), [['interServer.stepUs', '8']]))[1]).toBe(8);
});

test.each([
  [[['server-0'], ['server-9']], /names "server-9", but the servers are/],
  [[['server-0']], /"server-1" is in no list/],
  [[['server-0'], ['server-0', 'server-1']], /"server-0" twice/],
])('the leaves %j do not fit two servers', (servers, message) => {
  const fabric = loadFabric({ extends: 'a2', leaf: { servers, uplinkGBps: 1 } });
  expect(() => networkOf(fabric, parseShape('2x2'))).toThrow(message);
});

test('a fabric with any one value replaced gives a result or a clear error', () => {
  const text =
    '{"extends":"910a","interPod":{"bandwidthGBps":1,"latencyUs":2},"overrides":[{"ranks":[0,1],"latencyUs":3}]}';
  const check = (at, junk) => {
    let seen = 0;
    const damaged = JSON.parse(text, (_, value) => (seen++ === at ? junk : value));
    try {
      loadFabric({ ...damaged });
    } catch (error) {
      expect(error).toBeInstanceOf(HcclError);
      expect(error.message).toMatch(/^fabric.{10,400}$/);
    }
  };
  fc.assert(fc.property(fc.nat(10), fc.jsonValue({ maxDepth: 2 }), check), { seed: 1, numRuns: 1500 });
});

test('a file past the size limit is refused unread', () => {
  const directory = mkdtempSync(join(tmpdir(), 'hccl-test-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const file = join(directory, 'huge.json');
  writeFileSync(file, '');
  truncateSync(file, 2 ** 33);
  expect(() => loadFabric(file)).toThrow(/too large.*1 MiB/);
});
