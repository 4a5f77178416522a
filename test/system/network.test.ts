// Needs root, iproute2, nftables and util-linux. Each host is a network namespace, and nothing leaves them.
import { execFileSync } from 'node:child_process';
import { appendFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { CLI, fixture, range, reportOf, scratch, start } from '../support/index.js';

const [SWITCH, ...HOSTS] = ['switch', 'a', 'b', 'c'].map((name) => `hccl-${process.pid}-${name}`);
const ip = (namespace, command) => execFileSync('ip', ['-n', namespace, ...command.split(' ')], { encoding: 'utf8' });

/** Every host has eth0 on 10.99.0.0/24 and fd99::/64, and eth1 on 10.99.1.0/24. */
beforeEach(() => {
  for (const namespace of [SWITCH, ...HOSTS]) execFileSync('ip', ['netns', 'add', namespace]);
  for (const net of [0, 1]) {
    ip(SWITCH, `link add br${net} up type bridge`);
    HOSTS.forEach((host, i) => {
      ip(SWITCH, `link add p${i}${net} up master br${net} type veth peer name eth${net} netns ${host}`);
      ip(host, `address add 10.99.${net}.${i + 1}/24 dev eth${net}`);
      if (net === 0) ip(host, `address add fd99::${i + 1}/64 dev eth0 nodad`);
      for (const device of ['lo', `eth${net}`]) ip(host, `link set ${device} up`);
    });
  }
});
afterEach(() => [SWITCH, ...HOSTS].forEach((namespace) => execFileSync('ip', ['netns', 'delete', namespace])));

/** Runs Node on a host with a name of its own, a clock that is hours from the others', and `hosts` as /etc/hosts. */
function on(host, env, args, hosts = '/etc/hosts') {
  const isolate = ['unshare', '--uts', '--mount', '--time', '--monotonic', 10_000 * host, '--fork', '--kill-child'];
  const setup = `hostname host-${host} && mount --bind "$0" /etc/hosts && exec "$@"`;
  return start('ip', ['netns', 'exec', HOSTS[host], ...isolate, 'sh', '-c', setup, hosts, process.execPath, ...args], {
    env: { HCCL_TOKEN: 'secret', ...env },
  });
}

/** Four ranks with no table, dealt out in turn to the first two hosts. */
const fourRanks = (env, args = [fixture('sum')], hosts) =>
  range(4).map((rank) =>
    on(rank % 2, { RANK_ID: rank, RANK_SIZE: 4, ...(typeof env === 'function' ? env(rank % 2) : env) }, args, hosts),
  );
const SUMS = range(4).map((rank) => ({ rank, size: 4, localRank: rank >> 1, localSize: 2, sum: 10 }));
const until = (check) => vi.waitFor(check, { timeout: 60_000 });

test.each(['10.99.0.1:29600', '[fd99::1]:29600'])(
  'ranks meet at %s, and servers are worked out from the hosts',
  async (root) => {
    expect(await Promise.all(fourRanks({ HCCL_ROOT: root }).map(reportOf))).toEqual(SUMS);
  },
);

test('the root may be a name that resolves only later', async () => {
  const hosts = scratch({ hosts: '127.0.0.1 localhost\n' })('hosts');
  const ranks = fourRanks({ HCCL_ROOT: 'first.test:29600' }, undefined, hosts);
  await sleep(3000);
  appendFileSync(hosts, '10.99.0.1 first.test\n');
  expect(await Promise.all(ranks.map(reportOf))).toEqual(SUMS);
});

test.each([
  ['HCCL_IF_IP', (host) => `10.99.1.${host + 1}`],
  ['HCCL_SOCKET_IFNAME', () => '^=eth0'],
])('%s picks the interface, and the range confines the ports', async (name, valueOn) => {
  const env = (host) => ({
    HCCL_ROOT: '10.99.0.1:29600',
    [name]: valueOn(host),
    HCCL_HOST_SOCKET_PORT_RANGE: '41000-41003',
  });
  const ranks = fourRanks(env, [fixture('sum'), 'hold']);
  await until(() => expect(ranks.map(({ result }) => result.stdout)).toEqual(range(4).map(() => 'ready\n')));
  const listening = execFileSync('ip', ['netns', 'exec', HOSTS[1], 'ss', '-Htln'], { encoding: 'utf8' });
  expect(listening.match(/\S+:\d+/g).sort()).toEqual(['10.99.1.2:41001', '10.99.1.2:41003']);
  for (const { child } of ranks) child.stdin.end();
  expect(await Promise.all(ranks.map(reportOf))).toEqual(SUMS);
});

test('a failure to connect names the address tried and the setting that changes it', async () => {
  ip(HOSTS[1], 'address add 10.98.0.2/24 dev eth1');
  const reports = await Promise.all(
    fourRanks((host) => ({ HCCL_ROOT: '10.99.0.1:29600', HCCL_IF_IP: host ? '10.98.0.2' : '' })).map(reportOf),
  );
  for (const { message } of reports) expect(message).toMatch(/10\.98\.0\.2:\d+.*HCCL_IF_IP/);
});

const loopers = async (hosts) => {
  const env = { RANK_SIZE: hosts.length, HCCL_ROOT: '10.99.0.1:29600', HCCL_HEARTBEAT_TIMEOUT: 2 };
  const ranks = hosts.map((host, rank) => on(host, { ...env, RANK_ID: rank }, [fixture('loop'), 'shrink']));
  await until(() => ranks.forEach(({ result }) => expect(result.stdout).toMatch('pid')));
  return ranks;
};
const outcomeOf = async ({ done }) => (await done).stdout.match(/on with .*|no quorum/)?.[0];

test('at most one side of a partition survives shrink', async () => {
  const ranks = await loopers([0, 0, 1, 1, 2]);
  ip(SWITCH, 'link set p00 nomaster');
  const outcomes = await Promise.all(ranks.map(outcomeOf));
  expect(outcomes).toEqual(['no quorum', 'no quorum', 'on with 2,3,4', 'on with 2,3,4', 'on with 2,3,4']);
});

test.each(['reject with tcp reset', 'reject'])('nor do both sides of a firewall that says %s', async (action) => {
  const ranks = await loopers([0, 0, 1]);
  const rules = `add table inet t; add chain inet t c { type filter hook input priority 0; }; add rule inet t c iifname eth0 tcp flags & rst == 0 ${action}`;
  for (const host of HOSTS) execFileSync('ip', ['netns', 'exec', host, 'nft', rules]);
  expect(await Promise.all(ranks.map(outcomeOf))).toEqual(['on with 0,1', 'on with 0,1', 'no quorum']);
});

test('a minority goes on if the processes on the other hosts were killed', async () => {
  const ranks = await loopers([0, 0, 0, 1, 2]);
  for (const { result } of ranks.slice(0, 4)) process.kill(Number(/pid (\d+)/.exec(result.stdout)[1]), 'SIGKILL');
  expect(await outcomeOf(ranks[4])).toBe('on with 4');
});

test('with only a token set, ranks on different hosts use TLS', async () => {
  const env = { RANK_SIZE: 2, HCCL_ROOT: '10.99.0.1:29600' };
  on(0, { ...env, RANK_ID: 0 }, [fixture('sum')]);
  expect((await reportOf(on(1, { ...env, RANK_ID: 1, HCCL_TLS: 0 }, [fixture('sum')]))).message).toMatch('it uses TLS');
});

test('bench runs across hosts from one shared table, with clocks that are hours apart', async () => {
  const server = (host) => ({
    server_id: `10.99.0.${host + 1}`,
    device: [0, 1].map((i) => ({ rank_id: `${2 * host + i}`, device_id: `${i}` })),
  });
  const table = scratch()('table.json');
  writeFileSync(table, JSON.stringify({ server_list: range(3).map(server) }));
  const args = (host) => [
    CLI,
    'bench',
    'allreduce',
    '--rank-table',
    table,
    '--server',
    `10.99.0.${host + 1}`,
    ...'--algo ring,mesh,mesh+nhr -b 1K -e 4M -f 4096 -n 3 --json'.split(' '),
  ];
  const results = await Promise.all(range(3).map((host) => on(host, {}, args(host)).done));
  expect(
    results.map(({ status }) => status),
    results[0].stderr,
  ).toEqual([0, 0, 0]);
  const { rows } = JSON.parse(results[0].stdout);
  console.log(
    'measured over predicted, with skewed clocks:',
    rows.map((row) => (row.timeUs / row.predictedUs).toFixed(4)).join(' '),
  );
  expect(rows.map((row) => row.wrong)).toEqual(range(6).map(() => 0));
  // Auto dilation retries until the machine keeps up, so only a misread clock can put a row outside this.
  for (const row of rows.filter(({ hostBound }) => !hostBound)) expect(row.timeUs / row.predictedUs).toBeCloseTo(1, 1);
});
