import { existsSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { HcclError } from '@hccl/base';
import { awaitRankTable, readRankTable } from './rank-table.js';
import { parseShape, tableFor } from './shape.js';
import { podsOf, serversOf } from './topology.js';

const directory = mkdtempSync(join(tmpdir(), 'tables-'));
afterAll(() => rmSync(directory, { recursive: true }));

function saved(content, name = 'table.json') {
  writeFileSync(join(directory, name), content);
  return join(directory, name);
}

const server = (id, ...ranks) => ({
  server_id: id,
  device: ranks.map((rank, i) => ({ rank_id: String(rank), device_id: String(i), device_ip: `198.18.0.${rank + 1}` })),
});
const v10 = (...servers) => ({ status: 'completed', version: '1.0', server_list: servers });
const clean = JSON.stringify(v10(server('a', 0, 1), server('bü', 2, 3)), null, 2);
const serversIn = (input) => serversOf(readRankTable(input).topology);

describe('a table as people save it', () => {
  test.each([
    ['a BOM', `\ufeff${clean}`],
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['UTF-16LE', Buffer.from(`\ufeff${clean}`, 'utf16le')],
    ['UTF-16BE', Buffer.from(`\ufeff${clean}`, 'utf16le').swap16()],
    ['UTF-16 without a BOM', Buffer.from(clean, 'utf16le')],
    ['Latin-1', Buffer.from(clean, 'latin1')],
    ['comments', `// a "note"\n${clean.replace('{', '{ /* another */')}`],
    ['trailing commas', clean.replace(/(["\]}])(\n\s*[\]}])/g, '$1,$2')],
    ['numbers for strings', clean.replace(/"(\d+(\.0)?)"/g, '$1')],
    ['servers out of order', JSON.stringify(v10(server('bü', 2, 3), server('a', 0, 1)))],
  ])('with %s reads as the clean one does', (_, content) => {
    expect(readRankTable(saved(content)).digest).toBe(readRankTable(JSON.parse(clean)).digest);
    expect(serversIn(saved(content))).toEqual([
      [0, 1],
      [2, 3],
    ]);
  });
});

test('each version gives its servers and pods', () => {
  expect(podsOf(readRankTable(tableFor(parseShape('2x2x1'))).topology)).toEqual([
    [0, 1],
    [2, 3],
  ]);
  const node = (address, ...ranks) => ({
    node_addr: address,
    ranks: ranks.map((rank) => ({ rank_id: `${rank}`, device_id: '-1' })),
  });
  expect(serversIn({ version: '1.1', node_list: [node('x', 2), node('y', 0, 1)] })).toEqual([[0, 1], [2]]);
  const rank = (id, box) => ({ rank_id: id, local_id: id, level_list: [{ net_layer: 0, net_instance_id: box }] });
  expect(serversIn({ version: '2.0', rank_list: [rank(0, 'p'), rank(1, 'q'), rank(2, 'p')] })).toEqual([[0, 2], [1]]);
});

test('a legacy table is numbered by server_id as text, then by device_id', () => {
  const instance = (id, ...devices) => ({
    server_id: id,
    devices: devices.map((device) => ({ device_id: `${device}` })),
  });
  const { entries } = readRankTable({
    group_list: [{ instance_list: [instance('10.0.0.2', 1), instance('10.0.0.10', 5, 3)] }],
  });
  expect(entries.map(({ server, device }) => `${server}/${device}`)).toEqual([
    '10.0.0.10/3',
    '10.0.0.10/5',
    '10.0.0.2/1',
  ]);
});

test('what only HCCL would refuse is a warning', () => {
  expect(readRankTable(JSON.parse(clean)).warnings).toEqual([]);
  const odd = JSON.parse(clean.replace('198.18.0.2', '198.18.0.1').replace('"status": "completed",', ''));
  expect(readRankTable(odd).warnings).toEqual([
    expect.stringMatching(/status/),
    expect.stringMatching(/device_ip "198.18.0.1" is used twice/),
  ]);
});

test.each([
  [
    v10(server('a', 0, 1), server('b', 1)),
    /rank_id 1 is used twice, at server_list\[0\].device\[1\] and server_list\[1\].device\[0\]/,
  ],
  [v10(server('a', 0, 1, 3)), /rank 2 is missing.*device\[2\].rank_id is 3/],
  [v10(server('a', 0), server('a', 1)), /server_id "a" is used twice/],
  [v10(server('a', 0, 1.5)), /device\[1\].rank_id is "1.5"/],
  [{ ...v10(server('a', 0)), server_count: '2' }, /server_count is 2, but 1/],
  [{ ...v10(server('a', 0)), version: '3.0' }, /version is "3.0"/],
  [{ name: 'some-package' }, /not a rank table/],
  ['{"server_list": [\n  ...\n]}', /line 2, column 3/],
  [clean.replace('"rank_id": "0"', '"rank_id": "0", "rank_id": "1"'), /"rank_id" is given twice/],
  ['['.repeat(1e6), /nested too deeply/],
  ['', /empty/],
])('refusal %# names the cause', (table, message) => {
  expect(() => readRankTable(typeof table === 'string' ? saved(table) : table)).toThrow(message);
});

test('a file past the size limit is refused unread', () => {
  truncateSync(saved('', 'huge.json'), 2 ** 33);
  expect(() => readRankTable(join(directory, 'huge.json'))).toThrow(/too large.*16 MiB/);
});

test('a long list is refused at its first bad item, and no later one is looked at', () => {
  const servers = [{}, {}];
  Object.defineProperty(servers[1], 'server_id', { enumerable: true, get: expect.unreachable });
  expect(() => readRankTable(v10(...servers))).toThrow(/^[^,]*server_list\[0\]/);
});

test('a table that is initializing is read again until it is complete', async () => {
  const path = saved('{"status": "initializing"}', 'late.json');
  await expect(awaitRankTable(path, 50)).rejects.toMatchObject({ code: 'HCCL_E_TIMEOUT' });
  const waiting = awaitRankTable(path, 60_000);
  saved(clean, 'late.json');
  expect((await waiting).entries).toHaveLength(4);
});

test('a damaged table gives a result or a clear error', () => {
  const text = JSON.stringify(tableFor(parseShape('2x2x1')));
  const junk = fc.oneof(
    fc.json({ maxDepth: 2 }),
    fc.string({ unit: 'binary', maxLength: 3 }),
    fc.constantFrom('"__proto__"', '1e999', '"constructor"'),
  );
  const damage = (edits) => {
    const tokens = text.match(/"[^"]*"|\d+|./g);
    for (const [at, token] of edits) tokens[at % tokens.length] = token;
    try {
      readRankTable(saved(tokens.join('')));
    } catch (error) {
      expect(error).toBeInstanceOf(HcclError);
      expect(error.message).toMatch(/^rank table .{10,400}$/);
    }
  };
  fc.assert(fc.property(fc.array(fc.tuple(fc.nat(), junk), { minLength: 1, maxLength: 2 }), damage), {
    seed: 1,
    numRuns: 1500,
  });
});

const samples = new URL('../../../../shared/rank-tables/', import.meta.url).pathname;
test.skipIf(!existsSync(samples))('tables from the field give their expected results', () => {
  for (const [name, { servers, refusalMentions }] of Object.entries(
    JSON.parse(readFileSync(`${samples}expected.json`, 'utf8')),
  )) {
    if (servers) expect(serversIn(samples + name), name).toEqual(servers);
    else expect(() => readRankTable(saved(readFileSync(samples + name))), name).toThrow(new RegExp(refusalMentions));
  }
});
