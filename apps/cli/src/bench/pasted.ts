// Turns a command line pasted from nccl-tests or hccl_test into ours. The two give some letters different meanings.
import { basename } from 'node:path';
import { badArgument } from '@hccl/base';

export type Dialect = 'nccl-tests' | 'hccl_test';

export interface Translation {
  args: string[];
  dialect: Dialect | undefined;
  /** What was left out or changed. */
  notes: string[];
}

/** The flags of each that we do not have. Every one takes a value. */
const FOREIGN: Record<Dialect, Record<string, string>> = {
  'nccl-tests': {
    t: 'nthreads',
    g: 'ngpus',
    m: 'agg_iters',
    N: 'run_cycles',
    p: 'parallel_init',
    z: 'blocking',
    y: 'stream_null',
    T: 'timeout',
    G: 'cudagraph',
    C: 'report_cputime',
    S: 'report_timestamps',
    J: 'output_file',
    a: 'average',
    R: 'local_register',
    x: 'cta_policy',
    D: 'device_implementation',
    V: 'device_cta_count',
    M: 'memory',
    u: 'unalign',
    I: 'per_iter_timing',
    K: 'per_iter_skip',
  },
  hccl_test: { t: 'onlydevicetime', z: 'zero_copy', m: 'symmetric_memory', s: 'nslb', a: 'accelerator' },
};

const SHARED: Record<string, string> = {
  b: 'minbytes',
  i: 'stepbytes',
  f: 'stepfactor',
  o: 'op',
  d: 'datatype',
  r: 'root',
  c: 'check',
  p: 'npus',
};
const TOGGLES = ['--json', '--help', '-h'];
const CLUSTER = ['rank-table', 'shape', 'ranks', 'npus'];
const STAND_INS: Record<string, string> = { hypercube: 'allgather', alltoallvc: 'alltoallv' };
/** nccl-tests sweeps these when given `all`, and we run one value. */
const FIRST_OF_ALL: Record<string, string> = { op: 'sum', datatype: 'fp32', root: '0' };
const LAUNCHERS = ['mpirun', 'mpiexec', 'srun'];
/** How many devices each uses when it is not told: one GPU, or a whole server's NPUs. */
const DEFAULT_DEVICES = { 'nccl-tests': 1, hccl_test: 8 };

interface Flag {
  typed: string;
  value: string | undefined;
}

/** Reads `-b 8`, `-b8`, `--minbytes 8` and `--minbytes=8`. */
function scan(args: string[]): { words: string[]; flags: Flag[] } {
  const words: string[] = [];
  const flags: Flag[] = [];
  for (let i = 0; i < args.length; i++) {
    const [, typed, attached] = /^(--[^=]+|-[a-zA-Z])(?:=?(.+)|=)?$/s.exec(args[i]) ?? [];
    if (typed === undefined) words.push(args[i]);
    else if (TOGGLES.includes(typed)) flags.push({ typed: args[i], value: undefined });
    else flags.push({ typed, value: attached ?? (args[i].endsWith('=') ? '' : args[++i]) });
  }
  return { words, flags };
}

function dialectOf(program: string, flags: Flag[]): Dialect | undefined {
  if (/_perf(_mpi)?$/.test(program)) return 'nccl-tests';
  if (/_test$/.test(program)) return 'hccl_test';
  return flags.some(({ typed }) => typed === '-g' || typed === '--ngpus') ? 'nccl-tests' : undefined;
}

/** What stands for a value that only they take; null to leave the flag out. */
function standInFor(name: string, value: string, dialect: Dialect | undefined): string | null | undefined {
  if (dialect && name === 'minbytes' && value === '0') return '8';
  if (dialect && name === 'stepbytes' && value === '0') return null;
  if (value === 'all' && Object.hasOwn(FIRST_OF_ALL, name)) return FIRST_OF_ALL[name];
  if (name === 'op' && value === 'mulsum') return 'sum';
  if (name === 'datatype' && /^(f8|fp8|hif8)/.test(value)) return 'int8';
  if (name === 'check' && /^\d+$/.test(value) && Number(value) > 2) return '1';
  if ((name === 'stepfactor' && value === '1') || (name === 'npus' && value === '0')) return null;
  return undefined;
}

/** `hasCluster` says that a launcher or a variable gives the ranks. */
export function translate(given: string[], hasCluster: boolean): Translation {
  const { words, flags } = scan(given);
  const program = basename(words[0] ?? '');
  if (LAUNCHERS.includes(program))
    throw badArgument(`leave out ${program} and its flags, and start the line at the name of the test program`);
  const dialect = dialectOf(program, flags);
  const letters: Record<string, string> = {
    ...FOREIGN['nccl-tests'],
    ...FOREIGN.hccl_test,
    ...SHARED,
    ...(dialect && FOREIGN[dialect]),
  };
  const foreign = Object.values(FOREIGN).flatMap(Object.values);
  const nameOf = ({ typed }: Flag): string => (typed.startsWith('--') ? typed.slice(2) : (letters[typed[1]] ?? typed));
  const needsRanks = !hasCluster && !flags.some((flag) => CLUSTER.includes(nameOf(flag)) && flag.value !== '0');
  const notes: string[] = [];
  const args = words.slice(1);
  let devices: number | undefined;

  for (const flag of flags) {
    const { typed, value } = flag;
    const name = nameOf(flag);
    const standIn = value === undefined ? undefined : standInFor(name, value, dialect);
    if (value === undefined) args.push(typed);
    else if (needsRanks && (name === 'ngpus' || name === 'nthreads')) devices = (devices ?? 1) * Number(value);
    else if (foreign.includes(name) || standIn === null)
      notes.push(`${typed} ${value} has no meaning here, and is ignored`);
    else {
      if (standIn) notes.push(`${typed} ${value} runs as ${typed} ${standIn}`);
      args.push(typed, standIn ?? value);
    }
  }
  if (dialect && needsRanks) {
    if (!devices) notes.push(`no cluster is given, so there is one server of ${DEFAULT_DEVICES[dialect]}; see --shape`);
    args.unshift('--ranks', String(devices ?? DEFAULT_DEVICES[dialect]));
  }
  const collective = program.replace(/_(perf(_mpi)?|test)$/, '');
  if (Object.hasOwn(STAND_INS, collective)) notes.push(`${collective} runs as ${STAND_INS[collective]}`);
  const first = Object.hasOwn(STAND_INS, collective) ? STAND_INS[collective] : collective;
  return { args: words.length > 0 ? [first, ...args] : args, dialect, notes };
}
