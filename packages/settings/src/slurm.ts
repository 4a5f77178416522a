// Where the ranks of a Slurm step meet. A heterogeneous step's node list is sorted by name, so its first node need not
// hold rank 0. The root is therefore held by a node's first task, whatever its rank.
import { type Environment, launchedRank, variable } from './launchers.js';

/** The entries of a list such as `gpu[03-05,09],login1`. */
const entriesOf = (list: string): string[] => list.split(/,(?![^[]*\])/);

const firstHost = (list: string): string => entriesOf(list)[0].replace(/\[(\d+)[^\]]*\]/g, '$1');

function isAmong(digits: string, ranges: string): boolean {
  return ranges.split(',').some((range) => {
    const [first, last = first] = range.split('-');
    const number = Number(digits);
    return number >= Number(first) && number <= Number(last) && digits === String(number).padStart(first.length, '0');
  });
}

function matches(host: string, entry: string): boolean {
  const [, prefix, ranges, rest] = /^([^[]*)\[([^\]]*)\](.*)$/.exec(entry) ?? [];
  if (prefix === undefined) return host === entry;
  const digits = host.startsWith(prefix) ? /^\d+/.exec(host.slice(prefix.length))?.[0] : undefined;
  return digits !== undefined && isAmong(digits, ranges) && matches(host.slice(prefix.length + digits.length), rest);
}

/** The node at which the step's root listens: rank 0's, wherever the variables tell that. */
export function slurmRootNode(env: Environment): string | undefined {
  const nodes = variable(env, 'SLURM_STEP_NODELIST');
  const firstComponent = variable(env, 'SLURM_JOB_NODELIST_HET_GROUP_0');
  if (nodes === undefined) return undefined;
  const leader = firstHost(firstComponent ?? nodes);
  return entriesOf(nodes).some((entry) => matches(leader, entry)) ? leader : firstHost(nodes);
}

/** Whether this process is the one to listen there. Undefined if Slurm does not decide that. */
export function hostsSlurmRoot(env: Environment): boolean | undefined {
  const [root, own, task] = [slurmRootNode(env), variable(env, 'SLURMD_NODENAME'), variable(env, 'SLURM_LOCALID')];
  const launched = launchedRank(env);
  if (launched?.rankVariable !== 'SLURM_PROCID' || launched.allLocal || variable(env, 'MASTER_ADDR')) return undefined;
  return root && own && task ? own === root && task === '0' : undefined;
}
