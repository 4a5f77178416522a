// Needs root, and Debian's openmpi-bin, mpich, slurm-wlm and munge. It all runs in a network namespace of its own.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { CLI, fixture, range, scratch } from '../support/index.js';
import { sealedHost } from '../support/sealed-host.js';

const SUM = [process.execPath, fixture('sum')];
const BENCH = [process.execPath, CLI, ...'bench allgather --bytes 96K -n 1 --json'.split(' ')];

async function checkLauncher(launch) {
  const { status, stdout, stderr } = await launch(SUM).done;
  expect(status, stdout + stderr).toBe(0);
  expect(
    stdout
      .trim()
      .split('\n')
      .sort()
      .map((line) => JSON.parse(line)),
  ).toEqual(range(3).map((rank) => ({ rank, size: 3, localRank: rank, localSize: 3, sum: 6 })));
  expect(JSON.parse((await launch(BENCH).done).stdout)).toMatchObject({
    inputs: { shape: '1x3' },
    rows: [{ bytes: 98304, wrong: 0 }],
  });
}

test.each([
  ['mpirun.openmpi', '--allow-run-as-root --oversubscribe --bind-to none -n 3'],
  ['mpirun.mpich', '--bind-to none -n 3'],
  ['mpirun.mpich', '--bind-to none -pmi-port -genv RANK_SIZE 3 -n 3'],
])('%s %s', async (command, flags) => {
  const host = sealedHost();
  await checkLauncher((program) => host([command, ...flags.split(' '), ...program]));
});

test.each([
  ['mpirun.openmpi', '--allow-run-as-root --oversubscribe --bind-to none -n 2'],
  ['mpirun.mpich', '--bind-to none -n 2'],
])('two jobs of %s on one port do not swap ranks', async (command, flags) => {
  const host = sealedHost();
  const late = (rank) => ['sh', '-c', `[ "$OMPI_COMM_WORLD_RANK$PMI_RANK" = ${rank} ] && sleep 3; exec "$@"`, 'sh'];
  const [first, second] = await Promise.all(
    [1, 0].map((rank) => host([command, ...flags.split(' '), ...late(rank), ...SUM]).done),
  );
  expect(first.stdout.match(/"sum":3/g)).toHaveLength(2);
  expect(second.stdout).toMatch('it is another job');
  expect(second.stdout).not.toMatch('"sum"');
});

test("another user cannot join this user's job", async () => {
  const host = sealedHost({ RANK_SIZE: '2' });
  const file = scratch();
  chmodSync(file(), 0o777);
  host(['env', 'RANK_ID=0', ...SUM]);
  // It may read our files, and differs only in its user and its home.
  const asOther = ['setpriv', '--reuid=65534', '--inh-caps=+dac_read_search', '--ambient-caps=+dac_read_search'];
  const { stdout } = await host([...asOther, 'env', 'RANK_ID=1', `TMPDIR=${file()}`, ...SUM]).done;
  expect(stdout).toMatch('it has another token');
});

test("MPICH's -pmi-port gives no size, which is an error", async () => {
  const { stdout } = await sealedHost()(['mpirun.mpich', '-pmi-port', '-n', 2, ...SUM]).done;
  expect(stdout).toMatch(/PMI_ID.*RANK_SIZE/);
  expect(stdout).not.toMatch(/"sum"/);
});

test('srun on a one-node Slurm', async () => {
  const file = scratch();
  const host = sealedHost({ SLURM_CONF: file('slurm.conf') });
  const settings = {
    ClusterName: 'test',
    SlurmctldHost: 'localhost',
    SlurmUser: 'root',
    AuthInfo: `socket=${file('munge')}`,
    StateSaveLocation: file(),
    SlurmdSpoolDir: file(),
    SlurmctldPidFile: file('slurmctld.pid'),
    SlurmdPidFile: file('slurmd.pid'),
    ProctrackType: 'proctrack/pgid',
    MpiDefault: 'none',
    SlurmdParameters: 'config_overrides',
    NodeName: 'localhost CPUs=4',
    PartitionName: 'all Nodes=localhost Default=YES State=UP',
  };
  writeFileSync(
    file('slurm.conf'),
    Object.entries(settings)
      .map(([name, value]) => `${name}=${value}\n`)
      .join(''),
  );
  // Nothing here uses cgroups, but left to itself slurmd would look for them, and for systemd.
  writeFileSync(file('cgroup.conf'), 'CgroupPlugin=cgroup/v1\n');
  writeFileSync(file('key'), randomBytes(128), { mode: 0o600 });
  const paths = { socket: 'munge', 'key-file': 'key', 'pid-file': 'munged.pid', 'seed-file': 'seed' };
  host([
    'munged',
    '--foreground',
    '--force',
    ...Object.entries(paths).map(([flag, name]) => `--${flag}=${file(name)}`),
  ]);
  await vi.waitFor(() => execFileSync('munge', ['-n', '-S', file('munge')], { stdio: 'pipe' }), { timeout: 20_000 });
  const daemons = [host(['slurmctld', '-D']), host(['slurmd', '-D', '-N', 'localhost'])];
  const idle = async () =>
    expect(
      (await host(['sinfo', '-h', '-o', '%t']).done).stdout,
      daemons.map(({ result }) => result.stderr).join(),
    ).toBe('idle\n');
  await vi.waitFor(idle, { timeout: 30_000, interval: 1000 });
  for (const mpi of ['none', 'pmi2'])
    await checkLauncher((program) => host(['srun', `--mpi=${mpi}`, '-n', 3, ...program]));

  await host(['sbatch', '--wait', '-n', 3, '-o', file('batch.out'), '--wrap', SUM.join(' ')]).done;
  expect(JSON.parse(readFileSync(file('batch.out'), 'utf8'))).toMatchObject({ size: 1, sum: 1 });
});
