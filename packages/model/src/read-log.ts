// Reads a log that is named on the command line, as `FILE` or as `FILE@shape=2x8,collective=allreduce,algo=nhr`.
import { existsSync } from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { readText, Source } from '@hccl/files';
import { groupBy, MIB, plural, show } from '@hccl/base';
import { serversOf, shapeOf } from '@hccl/cluster';
import { readSweeps, type Labels, type Sweep } from '@hccl/planner/calibration';
import { isFolder, profilesIn } from '@hccl/workload';
import { sweepsOfProfile } from './profile-sweeps.js';

const MAX_LOG_BYTES = 64 * MIB;
const KEYS = ['shape', 'collective', 'algo', 'hosts'];

function labelsOf(source: Source, text: string | undefined): Labels & { hosts?: string } {
  const pairs = (text?.split(',') ?? []).map((pair) => pair.split('=').map((word) => word.trim()));
  const wrong = pairs.find(([key, value, ...rest]) => !KEYS.includes(key) || !value || rest.length > 0);
  if (wrong)
    throw source.refuse(
      `${show(wrong.join('='))} after its name must be KEY=VALUE, where the keys are ${KEYS.join(', ')}`,
    );
  return Object.fromEntries(pairs);
}

/** `names` are as in `a+b`. hccl_test and CSV give none themselves. */
function withHosts(source: Source, sweep: Sweep, names: string): Sweep {
  const hosts = names.split('+').filter(Boolean);
  const servers = serversOf(sweep.topology).length;
  if (hosts.length === servers) return { ...sweep, hosts };
  throw source.refuse(`@hosts names ${plural(hosts.length, 'host')}, but it is of ${plural(servers, 'server')}`);
}

export interface OpenLog {
  file: string;
  text: string;
  sweeps(onNote: (note: string) => void): Sweep[];
}

function partsOf(word: string): { file: string; suffix: string | undefined; source: Source } {
  const [, file = word, suffix] = (!existsSync(word) && /^(.*?)@(\w+=[^/]*)$/s.exec(word)) || [];
  return { file, suffix, source: new Source('log', file) };
}

export function openLog(word: string): OpenLog {
  const { file, suffix, source } = partsOf(word);
  const text = stripVTControlCharacters(readText(source, file, MAX_LOG_BYTES));
  const { hosts, ...labels } = labelsOf(source, suffix);
  const sweeps: OpenLog['sweeps'] = (onNote) =>
    readSweeps(file, text, labels, { source, note: (note) => onNote(`${source.name}: ${note}`) }).map((sweep) =>
      hosts ? withHosts(source, sweep, hosts) : sweep,
    );
  return { file, text, sweeps };
}

export const readLog = (word: string, onNote: (note: string) => void): Sweep[] => openLog(word).sweeps(onNote);

export const isProfile = (word: string): boolean => isFolder(partsOf(word).file);

/** A folder is a job's profile. Folders of one rank each are of one job, so they are read together. */
export async function readLogs(words: string[], onNote: (note: string) => void): Promise<Sweep[]> {
  const logs = words.map((word) => {
    const parts = partsOf(word);
    return { ...parts, word, ranks: isFolder(parts.file) ? profilesIn(parts.file) : [] };
  });
  const sweeps: Sweep[] = [];
  for (const some of groupBy(logs, (log) => (log.ranks.length === 1 ? 'ranks' : log))) {
    const [{ word, source }] = some;
    const ranks = some.flatMap((log) => log.ranks);
    const labels: Labels = Object.assign({}, ...some.map((log) => labelsOf(log.source, log.suffix)));
    const note = (text: string): void => onNote(`${source.name}: ${text}`);
    sweeps.push(...(ranks.length > 0 ? await sweepsOfProfile(ranks, labels, { source, note }) : readLog(word, onNote)));
  }
  return sweeps;
}

export const titleOfSweep = ({ file, operation, topology }: Sweep): string =>
  `${file}, ${operation} on ${shapeOf(topology)}`;
