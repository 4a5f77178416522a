// What may make a fit mislead, though its logs could be read.
import { groupBy } from '@hccl/base';
import type { Fabric } from '@hccl/fabric';
import { spansEnoughSizes } from '../evidence.js';
import type { Sweep } from '../logs/sweep.js';

function otherVendor(sweeps: Sweep[], base: Fabric | undefined): string[] {
  if (base?.library === undefined) return [];
  const isOfNccl = base.library === 'nccl';
  if (!sweeps.some(({ vendor }) => vendor === (isOfNccl ? 'hccl' : 'nccl'))) return [];
  const [logs, presets] = isOfNccl ? ['HCCL', 'a2 or a3'] : ['NCCL', 'gpu'];
  const wiring = `its ${base.intraServer.wiring} wiring in a server is kept, and decides which algorithms win`;
  return [`the logs are of ${logs}, but the base is not: ${wiring}. If that is wrong, let it extend ${presets}`];
}

function tooFewSizes(sweeps: Sweep[]): string[] {
  return groupBy(sweeps, ({ operation }) => operation)
    .filter((some) => !spansEnoughSizes(some.flatMap(({ points }) => points.map(({ bytes }) => bytes))))
    .map(([{ operation }]) => `the sizes of ${operation} are too alike to tell fixed costs from rates; measure more`);
}

export const doubtsAbout = (sweeps: Sweep[], base: Fabric | undefined): string[] => [
  ...otherVendor(sweeps, base),
  ...tooFewSizes(sweeps),
];
