// Reads a log that is named on the command line, as `FILE` or as `FILE@shape=2x8,collective=allreduce,algo=nhr`.
import { existsSync } from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { readText, Source } from '@hccl/files';
import { MIB, show } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { readSweeps, type Labels, type Sweep } from '@hccl/planner/calibration';

const MAX_LOG_BYTES = 64 * MIB;
const KEYS = ['shape', 'collective', 'algo'];

function labelsOf(source: Source, text: string | undefined): Labels {
  const pairs = (text?.split(',') ?? []).map((pair) => pair.split('=').map((word) => word.trim()));
  const wrong = pairs.find(([key, value, ...rest]) => !KEYS.includes(key) || !value || rest.length > 0);
  if (wrong)
    throw source.refuse(
      `${show(wrong.join('='))} after its name must be KEY=VALUE, where the keys are ${KEYS.join(', ')}`,
    );
  return Object.fromEntries(pairs);
}

export function readLog(word: string, onNote: (note: string) => void): Sweep[] {
  const [, file = word, labels] = (!existsSync(word) && /^(.*?)@(\w+=[^/]*)$/s.exec(word)) || [];
  const source = new Source('log', file);
  const text = stripVTControlCharacters(readText(source, file, MAX_LOG_BYTES));
  return readSweeps(file, text, labelsOf(source, labels), {
    source,
    note: (note) => onNote(`${source.name}: ${note}`),
  });
}

export const titleOfSweep = ({ file, operation, topology }: Sweep): string =>
  `${file}, ${operation} on ${shapeOf(topology)}`;
