// What ranks compare at `init`: everything that could make them choose different schedules, or pace them differently.
import { readFileSync } from 'node:fs';
import { describeAlgoSetting, type Settings } from '@hccl/settings';
import { fingerprint } from '@hccl/base';
import { type RankTable, shapeOf } from '@hccl/cluster';
import type { Signature } from '@hccl/device';
import { type Fabric, loadFabric, PRESET_NAMES } from '@hccl/fabric';
import { WIRE_VERSION } from '@hccl/link';
import type { Catalog } from '@hccl/schedule';
import { dilationOn } from './host-comm.js';
import type { Placement } from './placement.js';

const SHAPE_CHARACTERS_SHOWN = 40;

function describeTable(table: RankTable | undefined): string {
  return table ? `${shapeOf(table.topology).slice(0, SHAPE_CHARACTERS_SHOWN)} (digest ${table.digest})` : 'none';
}

/** By its figures, since a file may have another path on each machine. */
function describeFabric(fabric: Fabric): string {
  const digestOf = (each: Fabric): string => fingerprint({ ...each, name: undefined });
  const digest = digestOf(fabric);
  return PRESET_NAMES.find((name) => digestOf(loadFabric(name)) === digest) ?? `custom (digest ${digest})`;
}

function describePlugins(urls: readonly string[], { plugins }: Catalog): string {
  if (urls.length === 0) return 'none';
  const sources = urls.map((url) => (url.startsWith('file:') ? readFileSync(new URL(url), 'utf8') : url));
  return `${plugins.map(({ name }) => name)} (digest ${fingerprint(sources)})`;
}

export function jobSignature(placement: Placement, settings: Settings, fabric: Fabric, catalog: Catalog): Signature {
  return {
    'wire version': String(WIRE_VERSION),
    size: String(placement.size),
    'rank table': describeTable(placement.table),
    fabric: describeFabric(fabric),
    dilation: String(dilationOn(fabric, settings)),
    'full pacing (HCCL_FULL_PACING)': String(fabric.paced && settings.fullPacing),
    'algorithm (HCCL_ALGO)': describeAlgoSetting(settings.algorithm) || 'auto',
    'deterministic (HCCL_DETERMINISTIC)': String(settings.deterministic),
    'buffer size (HCCL_BUFFSIZE)': String(settings.bufferSizeMiB),
    'plug-ins': describePlugins(settings.plugins, catalog),
  };
}
