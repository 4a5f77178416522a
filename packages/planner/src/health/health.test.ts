import { range } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { type Fabric, loadFabric } from '@hccl/fabric';
import { Catalog } from '@hccl/schedule';
import { describe, expect, it } from 'vitest';
import { calibrate } from '../calibration/calibrate.js';
import type { Sweep } from '../logs/sweep.js';
import type { Finding } from './findings.js';
import { checkHealth } from './health.js';
import { remarksOnSlowSweeps } from './remarks.js';

const CATALOG = new Catalog([]);
const STATED = loadFabric({
  library: 'nccl',
  callUs: 20,
  intraServer: { link: 'nvlink', wiring: 'switch', bandwidthGBps: 100, latencyUs: 0 },
  interServer: { link: 'rdma', bandwidthGBps: 10, latencyUs: 0 },
});
/** From 1 KiB to 256 MiB. */
const SIZES = range(10).map((i) => 1024 * 4 ** i);
const FITTED: Fabric = {
  ...STATED,
  fittedTo: ['1x2', '2x1', '2x2', '8x2'].map((shape) => ({
    file: 'earlier.log',
    collective: 'allreduce',
    shape,
    minBytes: SIZES[0],
    maxBytes: SIZES.at(-1)!,
    errorPercent: 3,
    largestRatio: 1,
  })),
};

type Slowdown = number | ((bytes: number) => number);

/** An all-reduce on hosts with one-letter names. A ring moves 2(n − 1)/n of the bytes, over a server's NICs if it has several. */
function sweep(names: string, slowdown: Slowdown = 1, devices: number = 1, more: Partial<Sweep> = {}): Sweep {
  const ranks = names.length * devices;
  const bytesPerUs = names.length > 1 ? 10_000 * devices : 100_000;
  const points = SIZES.map((bytes) => ({
    bytes,
    timeUs:
      (20 + (2 * (ranks - 1) * bytes) / ranks / bytesPerUs) *
      (typeof slowdown === 'number' ? slowdown : slowdown(bytes)),
    elementBytes: 4,
    data: { dtype: 'fp32', op: 'sum' },
  }));
  const topology = parseShape(`${names.length}x${devices}`);
  return {
    file: names,
    vendor: 'nccl',
    operation: 'allReduce',
    topology,
    hosts: [...names],
    algorithm: 'library',
    points,
    ...more,
  };
}

const pairsOf = (names: string): string[] => [...names].flatMap((a, i) => [...names.slice(i + 1)].map((b) => a + b));
const allPairs = (names: string, slowdownOf: (pair: string) => Slowdown, devices?: number): Sweep[] =>
  pairsOf(names).map((pair) => sweep(pair, slowdownOf(pair), devices));
const findings = (sweeps: Sweep[], fabric: Fabric = FITTED): Finding[] => checkHealth(fabric, sweeps, CATALOG).findings;
const remarks = (sweeps: Sweep[], fabric: Fabric = FITTED): string =>
  checkHealth(fabric, sweeps, CATALOG).remarks.join('\n');
const hostsOfRun = (run: string): string => /-H (\S+)/.exec(run)![1].replace(/:\d+,?/g, '');
const about = (slowdown: number): unknown => expect.closeTo(slowdown, 1);
const onlySmall = (slowdown: number) => (bytes: number) => (bytes <= 2 ** 16 ? slowdown : 1);

describe('the verdict', () => {
  it.each<[string, Slowdown]>([
    ['a run that is 18% slower', 1.18],
    ['a noisy last row', (bytes) => (bytes === 2 ** 28 ? 9 : 1)],
    ['a noisy small row', (bytes) => (bytes === 4096 ? 9 : 1)],
  ])('passes %s', (_, slowdown) => expect(findings([sweep('ab', slowdown)])).toEqual([]));

  it('passes a fast log with a remark, and does not hold it against the rest', () => {
    const sweeps = [sweep('ab', 0.5), sweep('cd'), sweep('ef')];
    expect([findings(sweeps), remarks(sweeps)]).toEqual([[], expect.stringMatching(/^ab: .* 2.0 times faster/)]);
  });

  it('is tighter against a fit than against stated figures, but never passes twice the time', () => {
    const vague = { ...FITTED, fittedTo: [{ ...FITTED.fittedTo[1], errorPercent: 300, largestRatio: 2.1 }] };
    expect(findings([sweep('ab', 1.3)])).toMatchObject([{ symptom: 'bandwidth', slowdown: about(1.3) }]);
    expect(findings([sweep('ab', 1.3)], STATED)).toEqual([]);
    expect(remarks([sweep('ab', 1.3)], STATED)).toMatch(/1.3 times .* too roughly/);
    for (const fabric of [STATED, vague]) expect(findings([sweep('ab', 2)], fabric)).toHaveLength(1);
  });

  it('judges small calls by a fit or by like logs, and not by stated figures', () => {
    const slow = sweep('ab', onlySmall(4));
    expect(findings([slow])).toMatchObject([{ symptom: 'latency', slowdown: about(4) }]);
    expect([findings([slow], STATED), remarks([slow], STATED)]).toEqual([
      [],
      expect.stringMatching(/smaller calls take 4/),
    ]);
    expect(
      findings(
        allPairs('abcd', (pair) => onlySmall(pair.includes('b') ? 8 : 4)),
        STATED,
      ),
    ).toMatchObject([{ symptom: 'latency', servers: ['b'], slowdown: about(2) }]);
  });

  it('holds like logs against each other, where the fabric would pass them all', () => {
    const sweeps = allPairs('abcd', (pair) => (pair.includes('d') ? 0.7 : 0.5));
    expect(findings(sweeps, STATED)).toMatchObject([{ servers: ['d'], slowdown: about(1.4) }]);
  });

  it('singles out no host where all are near the limit', () => {
    const sweeps = allPairs('abcde', (pair) => (pair.includes('a') ? 1.28 : 1.22));
    expect(findings(sweeps)).toEqual([]);
  });

  it("does not take a fit's own error for a fault", () => {
    // No fabric has a cliff at its last three sizes on one shape and not on the other.
    const sweeps = [sweep('ab', (bytes) => (bytes >= 2 ** 24 ? 1.6 : 1)), sweep('abc'), sweep('abcd')];
    const { fabric } = calibrate(sweeps, STATED, CATALOG);
    expect(checkHealth(fabric, sweeps, CATALOG).largest.map(({ ratio }) => ratio)).toEqual(
      [1, 1, 1].map((one) => expect.closeTo(one, 1.5)),
    );
  });

  it('asks for larger calls where a log has none', () => {
    const short = sweep('ab');
    expect(remarks([{ ...short, points: short.points.slice(0, 4) }])).toMatch(/-H a:1,b:1 .* -b 16M -e 1G/);
  });
});

describe('the place', () => {
  it('is a slow host among pairs', () =>
    expect(findings(allPairs('abc', (pair) => (pair.includes('c') ? 3 : 1)))).toMatchObject([
      { level: 'interServer', otherLevels: [], servers: ['c'], slowdown: about(3), logs: ['ac', 'bc'], runs: [] },
    ]));

  it('is each of two slow hosts, though only one pair is healthy', () =>
    expect(findings(allPairs('abcd', (pair) => (pair.includes('a') ? 4 : pair.includes('b') ? 2 : 1)))).toMatchObject([
      { servers: ['a'], slowdown: about(4) },
      { servers: ['b'], slowdown: about(2) },
    ]));

  it('is a host that is slow with most of its partners', () =>
    expect(findings(allPairs('abcdef', (pair) => (/a[b-e]/.test(pair) ? 3 : 1)))).toMatchObject([
      { place: 'servers', servers: ['a'] },
    ]));

  it('is the path between two hosts that are fine with others', () =>
    expect(findings(allPairs('abcd', (pair) => (pair === 'bd' ? 2 : 1), 2))).toMatchObject([
      { place: 'path', level: 'interServer', otherLevels: [], servers: ['b', 'd'], runs: [] },
    ]));

  it('is the uplink between two leaves, and no host', () =>
    expect(findings(allPairs('abcde', (pair) => (/[ab][cde]/.test(pair) ? 2 : 1)))).toMatchObject([
      { place: 'path', servers: [], between: [[...'ab'], [...'cde']] },
    ]));

  it('is everywhere if all pairs are slow, and also a host that is slower still', () =>
    expect(findings(allPairs('abcd', (pair) => (pair.includes('d') ? 6 : 3)).concat(sweep('ef', 3)))).toMatchObject([
      { place: 'everywhere', servers: [], slowdown: about(3) },
      { servers: ['d'], slowdown: about(2) },
    ]));

  it('is inside a server, which also accounts for its pairs', () => {
    const alone = [...'abc'].map((host) => sweep(host, host === 'b' ? 20 : 1, 2));
    expect(findings([...alone, ...allPairs('abc', (pair) => (pair.includes('b') ? 2 : 1), 2)])).toMatchObject([
      { level: 'intraServer', servers: ['b'], runs: [] },
    ]);
  });

  it('is everywhere if all servers are slow by themselves', () =>
    expect(findings([...'abc'].map((host) => sweep(host, 2, 2)))).toMatchObject([
      { level: 'intraServer', place: 'everywhere', servers: [] },
    ]));

  it('is on both levels if the inner one cannot account for the outer', () =>
    expect(findings([sweep('a', 3, 2), sweep('ab', 3, 2)]).map(({ level }) => level)).toEqual([
      'intraServer',
      'interServer',
    ]));

  it('is not cleared by a run that uses fewer of its NICs', () =>
    expect(
      findings([...allPairs('abc', () => 1), ...allPairs('abc', (pair) => (pair.includes('a') ? 2 : 1), 2)]),
    ).toMatchObject([{ place: 'servers', servers: ['a'] }]));

  it('is found for wrong results too, however fast', () => {
    const sweeps = pairsOf('abc').map((pair) => sweep(pair, 1, 1, { hasWrongResults: pair.includes('a') }));
    expect(findings(sweeps)).toMatchObject([{ symptom: 'wrongResults', servers: ['a'], slowdown: 1 }]);
  });
});

describe('the runs that would tell', () => {
  it('keep within a slow host, until its level is known', () => {
    const pairs = allPairs('abc', (pair) => (pair.includes('c') ? 3 : 1), 2);
    const run = 'mpirun -H c:2 -np 2 ./build/all_reduce_perf -b 1K -e 256M -f 2 -g 1';
    expect(findings(pairs)).toMatchObject([{ servers: ['c'], otherLevels: ['intraServer'], runs: [run] }]);
    expect(findings([...pairs, sweep('c', 1, 2)])).toMatchObject([{ level: 'interServer', otherLevels: [], runs: [] }]);
  });

  it('give a second partner to a host that was slow with its only one', () =>
    expect(findings([sweep('ab', 3), sweep('bc')])).toMatchObject([
      { servers: ['a'], runs: [expect.stringContaining('-H a:1,c:1 ')] },
    ]));

  it.each([
    ['a slow pair beside a healthy one', ['ab', 'cd'], 'ab', 2],
    ['pairs that all share a host', ['ab', 'ac'], 'a', 1],
    ['three hosts', ['abc'], 'abc', 3],
    ['five hosts', ['abcde'], 'abcde', 6],
  ])('single out any one host of %s', (_, first, suspects, count) => {
    for (const culprit of suspects) {
      const run = (names: string): Sweep => sweep(names, names.includes(culprit) ? 3 : 1);
      const [finding] = findings(first.map(run));
      expect(finding).toMatchObject({
        place: 'unknown',
        servers: [],
        suspects: [...suspects],
        runs: { length: count },
      });
      expect(findings([...first, ...finding.runs.map(hostsOfRun)].map(run))).toMatchObject([
        { servers: [culprit], runs: [] },
      ]);
    }
  });

  it.each([[undefined], [['pod', 'pod']]])('name no host where the logs give %j', (hosts) =>
    expect(findings([sweep('ab', 3, 2, { hosts, vendor: 'hccl' })])).toMatchObject([
      {
        servers: [],
        suspects: [],
        runs: [
          'mpirun -f hostfile -n 4 ./bin/all_reduce_test -b 1K -e 256M -f 2 -p 2',
          'mpirun -n 2 ./bin/all_reduce_test -b 1K -e 256M -f 2 -p 2',
        ],
      },
    ]),
  );
});

it('remarks on a log that is far slower than a given base, or than its like', () => {
  const remarkOn = (sweeps: Sweep[], base?: Fabric): string[] => remarksOnSlowSweeps(sweeps, base, CATALOG);
  expect(remarkOn([sweep('ab', 3)])).toEqual([]);
  expect(remarkOn([sweep('ab', 1.2), sweep('cd')], STATED)).toEqual([]);
  expect(remarkOn([sweep('ab', 3)], STATED)).toEqual([expect.stringMatching(/^ab: .* 3.0 times .* base .*hccl check/)]);
  expect(remarkOn([sweep('ab', 15), sweep('cd', 5)])).toEqual([
    expect.stringMatching(/^ab: .* 3.0 times .* same shape/),
  ]);
});
