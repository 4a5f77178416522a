// Finds this process's rank and its job's size in the variables of mpirun, srun, torchrun or `hccl run`.
import { badSetting, show } from '@hccl/base';
import { hydraControlPort } from './hydra.js';

export type Environment = Readonly<Record<string, string | undefined>>;

/** A variable's value. An empty one counts as unset, as compose files and shells leave them. */
export const variable = (env: Environment, name: string): string | undefined => env[name]?.trim() || undefined;

export function wholeVariable(env: Environment, name: string): number | undefined {
  const text = variable(env, name);
  if (text !== undefined && !/^\d{1,15}$/.test(text))
    throw badSetting(`${name} is ${show(text)}, but must be a whole number`);
  return text === undefined ? undefined : Number(text);
}

interface Launcher {
  rankVariable: string;
  sizeVariable: string;
  /** How many ranks are on this machine. */
  localVariable?: string;
  /** A name for the job that is the same on all its ranks, and another for any job that runs beside it. */
  jobName?(env: Environment): string | undefined;
}

const pmixNamespace = (env: Environment): string | undefined => variable(env, 'PMIX_NAMESPACE');

function slurmStep(env: Environment): string | undefined {
  const job = variable(env, 'SLURM_JOB_ID');
  return job && `${job}.${variable(env, 'SLURM_STEP_ID')}`;
}

/** torchrun calls a job `none` unless it is told a name, but two jobs cannot have their stores at one port. */
function torchJob(env: Environment): string | undefined {
  const run = variable(env, 'TORCHELASTIC_RUN_ID');
  if (run !== undefined) return `${run} at port ${variable(env, 'MASTER_PORT')}`;
  // A script may have copied another launcher's variables into torchrun's.
  const isSource = ({ sizeVariable, jobName }: Launcher): boolean =>
    jobName !== undefined && jobName !== torchJob && variable(env, sizeVariable) === variable(env, 'WORLD_SIZE');
  return LAUNCHERS.find(isSource)?.jobName!(env);
}

// Innermost first: torchrun and mpirun are often started by srun.
const LAUNCHERS: Launcher[] = [
  { rankVariable: 'RANK_ID', sizeVariable: 'RANK_SIZE' },
  {
    rankVariable: 'RANK',
    sizeVariable: 'WORLD_SIZE',
    localVariable: 'LOCAL_WORLD_SIZE',
    jobName: torchJob,
  },
  {
    rankVariable: 'OMPI_COMM_WORLD_RANK',
    sizeVariable: 'OMPI_COMM_WORLD_SIZE',
    localVariable: 'OMPI_COMM_WORLD_LOCAL_SIZE',
    jobName: pmixNamespace,
  },
  { rankVariable: 'PMI_RANK', sizeVariable: 'PMI_SIZE', localVariable: 'MPI_LOCALNRANKS', jobName: hydraControlPort },
  // MPICH's -pmi-port and plain PMIx give the size only through their own protocols, so the user must.
  { rankVariable: 'PMI_ID', sizeVariable: 'RANK_SIZE', localVariable: 'MPI_LOCALNRANKS', jobName: hydraControlPort },
  { rankVariable: 'SLURM_PROCID', sizeVariable: 'SLURM_STEP_NUM_TASKS', jobName: slurmStep },
  { rankVariable: 'PMIX_RANK', sizeVariable: 'RANK_SIZE', jobName: pmixNamespace },
];

export interface Launched extends Launcher {
  rank: number;
  size: number | undefined;
  /** Whether the launcher says that all ranks are on this machine. */
  allLocal: boolean;
}

function isInUse({ rankVariable, sizeVariable }: Launcher, env: Environment): boolean {
  // RANK alone is too common a name to be torchrun's.
  if (rankVariable === 'RANK') return Boolean(variable(env, sizeVariable) ?? variable(env, 'RANK_TABLE_FILE'));
  // sbatch makes the batch script task 0, but it is not a rank. Only srun gives a step's size.
  if (rankVariable === 'SLURM_PROCID')
    return Boolean(variable(env, sizeVariable)) || variable(env, rankVariable) !== '0';
  // `srun --mpi=pmi2` sets these too, but only Slurm's own variables say where the other ranks are.
  if (rankVariable === 'PMI_RANK' && variable(env, 'MPI_LOCALNRANKS') === undefined)
    return (
      variable(env, rankVariable) !== variable(env, 'SLURM_PROCID') ||
      variable(env, sizeVariable) !== variable(env, 'SLURM_STEP_NUM_TASKS')
    );
  return true;
}

const launcherIn = (env: Environment): Launcher | undefined =>
  LAUNCHERS.find((each) => variable(env, each.rankVariable) && isInUse(each, env));

export const launchIdOf = (env: Environment): string => launcherIn(env)?.jobName?.(env) ?? '';

/** The rank that a launcher gave this process, with the size from that same launcher. */
export function launchedRank(env: Environment): Launched | undefined {
  const launcher = launcherIn(env);
  if (!launcher) return undefined;
  const { rankVariable, sizeVariable, localVariable } = launcher;
  const size = wholeVariable(env, sizeVariable);
  const allLocal = localVariable
    ? variable(env, localVariable) === String(size)
    : rankVariable === 'SLURM_PROCID' && variable(env, 'SLURM_STEP_NUM_NODES') === '1';
  return { ...launcher, rank: wholeVariable(env, rankVariable)!, size, allLocal };
}
