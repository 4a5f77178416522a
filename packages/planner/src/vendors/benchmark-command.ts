// The command line that runs a vendor's benchmark: nccl-tests under Open MPI, or hccl_test under MPICH, as their
// manuals have them. Each is run from the tool's own folder.
import { largest, shellWord } from '@hccl/base';
import { serversOf, type Topology } from '@hccl/cluster';
import type { CallName } from '@hccl/fabric';

export interface BenchmarkRun {
  vendor: 'hccl' | 'nccl';
  collective: CallName;
  topology: Topology;
  /** By server. Without them, the scheduler or a file named `hostfile` places the ranks. */
  hosts?: readonly string[];
  /** The sizes double from one to the other. */
  minBytes: number;
  maxBytes: number;
  /** For every rank, such as `{ NCCL_ALGO: 'Ring' }`. */
  environment?: Readonly<Record<string, string>>;
}

const PROGRAM_STEMS: Partial<Record<CallName, string>> = {
  allreduce: 'all_reduce',
  allgather: 'all_gather',
  reducescatter: 'reduce_scatter',
};

/** hccl_test has no program for these. Its all-to-all is nearest, as that too is made of plain sends. */
const NOT_IN_HCCL_TEST: CallName[] = ['gather', 'sendrecv'];

function sizeWord(bytes: number): string {
  const power = [3, 2, 1].find((each) => bytes % 1024 ** each === 0);
  return power ? `${bytes / 1024 ** power}${'KMG'[power - 1]}` : String(bytes);
}

function placementOf({ vendor, hosts }: BenchmarkRun, devices: number[]): string[] {
  if (hosts) return [vendor === 'nccl' ? '-H' : '-hosts', hosts.map((host, i) => `${host}:${devices[i]}`).join()];
  if (devices.length === 1) return [];
  return vendor === 'nccl' ? ['-N', String(largest(devices))] : ['-f', 'hostfile'];
}

export function benchmarkCommand(run: BenchmarkRun): string {
  const { vendor, topology, minBytes, maxBytes, environment = {} } = run;
  const devices = serversOf(topology).map(({ length }) => length);
  const collective = vendor === 'hccl' && NOT_IN_HCCL_TEST.includes(run.collective) ? 'alltoall' : run.collective;
  const stem = PROGRAM_STEMS[collective] ?? collective;
  const sizes = ['-b', sizeWord(minBytes), '-e', sizeWord(maxBytes), '-f', '2'];
  const program =
    vendor === 'nccl'
      ? [`./build/${stem}_perf`, ...sizes, '-g', '1']
      : [`./bin/${stem}_test`, ...sizes, '-p', String(largest(devices))];
  // Each MPI has its own flag for a variable, but `env` works under all.
  const variables = Object.entries(environment).map(([name, value]) => `${name}=${value}`);
  const launcher = ['mpirun', ...placementOf(run, devices), vendor === 'nccl' ? '-np' : '-n', String(topology.length)];
  return [...launcher, ...(variables.length > 0 ? ['env', ...variables] : []), ...program].map(shellWord).join(' ');
}
