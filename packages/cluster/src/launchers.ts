import { badSetting } from './errors.js';
import { show } from './text.js';

export type Environment = Readonly<Record<string, string | undefined>>;

/** A variable's value. An empty one counts as unset, as compose files and shells leave them. */
export const variable = (env: Environment, name: string): string | undefined => env[name]?.trim() || undefined;

export function wholeVariable(env: Environment, name: string): number | undefined {
  const text = variable(env, name);
  if (text !== undefined && !/^\d{1,15}$/.test(text))
    throw badSetting(`${name} is ${show(text)}, but must be a whole number`);
  return text === undefined ? undefined : Number(text);
}

// Innermost launcher first: torchrun and mpirun are often started by srun.
const LAUNCHERS = [
  ['RANK_ID', 'RANK_SIZE'],
  ['RANK', 'WORLD_SIZE'],
  ['OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE'],
  ['PMI_RANK', 'PMI_SIZE'],
  ['SLURM_PROCID', 'SLURM_STEP_NUM_TASKS', 'SLURM_NTASKS'],
];

export interface Launched {
  rank: number;
  rankVariable: string;
  size: number | undefined;
  sizeVariable: string;
}

/** sbatch sets SLURM_PROCID for the batch script too, which is not a rank. */
const inBatchScript = (env: Environment): boolean =>
  env.SLURM_JOB_ID !== undefined && !Object.keys(env).some((name) => name.startsWith('SLURM_STEP'));

/** The rank that a launcher gave this process, with the size from that same launcher. */
export function launchedRank(env: Environment): Launched | undefined {
  for (const [rankVariable, ...sizeVariables] of LAUNCHERS) {
    if (rankVariable === 'SLURM_PROCID' && inBatchScript(env)) continue;
    // RANK alone is too common a name to be torchrun's.
    if (rankVariable === 'RANK' && !variable(env, 'WORLD_SIZE') && !variable(env, 'RANK_TABLE_FILE')) continue;
    const rank = wholeVariable(env, rankVariable);
    if (rank === undefined) continue;
    const sizeVariable = sizeVariables.find((name) => variable(env, name)) ?? sizeVariables[0];
    return { rank, rankVariable, size: wholeVariable(env, sizeVariable), sizeVariable };
  }
  return undefined;
}

/** The first host of a Slurm list such as `gpu[03-05,09],login1`. */
export const firstSlurmHost = (list: string): string => list.replace(/\[(\d+)[^\]]*\]/g, '$1').split(',')[0];
