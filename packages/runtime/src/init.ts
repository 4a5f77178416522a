import { readFileSync } from 'node:fs';
import { badArgument, createLog, fingerprint, HcclError, range, VERSION } from '@hccl/base';
import {
  checkOptions,
  type Environment,
  parseShape,
  readSettings,
  type SettingOptions,
  type Settings,
  shapeOf,
  type Topology,
  TRACE_VARIABLE,
  variable,
  VARIABLES,
} from '@hccl/cluster';
import { type Facts, type JoinConfig, loadCatalog } from '@hccl/engine';
import { checkFabricFits, type Fabric, loadFabric, PRESETS } from '@hccl/fabric';
import { type Catalog, provePlugins } from '@hccl/schedule';
import { Communicator } from './communicator.js';
import { Member, newHandle } from './member.js';
import { place, type Placement, type PlacementOptions } from './placement.js';
import { hookedDevice, hookReports, initErrors } from './process-hooks.js';

export interface InitOptions extends SettingOptions, PlacementOptions {}

const OPTIONS = new Set(['rankTable', 'rank', 'signal', ...Object.keys(VARIABLES)]);

/** Everything that could make ranks choose different schedules, or pace them differently. */
function factsOf({ size, table }: Placement, settings: Settings, catalog: Catalog): Facts {
  const digestOf = (fabric: Fabric): string => fingerprint({ ...fabric, name: undefined });
  const digest = digestOf(settings.fabric);
  const { algorithm } = settings;
  const sources = settings.plugins.map((url) => (url.startsWith('file:') ? readFileSync(new URL(url), 'utf8') : url));
  return {
    version: VERSION,
    size: String(size),
    'rank table': table ? `${shapeOf(table.topology).slice(0, 40)} (digest ${table.digest})` : 'none',
    fabric: Object.keys(PRESETS).find((name) => digestOf(loadFabric(name)) === digest) ?? `custom (digest ${digest})`,
    dilation: String(settings.dilation),
    'algorithm (HCCL_ALGO)':
      algorithm.name ??
      (Object.keys(algorithm.levels).length > 0 ? JSON.stringify(Object.entries(algorithm.levels).sort()) : 'auto'),
    'deterministic (HCCL_DETERMINISTIC)': String(settings.deterministic),
    'buffer size (HCCL_BUFFSIZE)': String(settings.bufferSizeMiB),
    'plug-ins':
      sources.length > 0 ? `${catalog.plugins.map((plugin) => plugin.name)} (digest ${fingerprint(sources)})` : 'none',
  };
}

async function checkedCatalog({ size, table }: Placement, settings: Settings): Promise<Catalog> {
  const catalog = await loadCatalog(settings.plugins);
  try {
    catalog.namedBy(settings.algorithm);
  } catch (error) {
    throw new HcclError('HCCL_E_PARA', `HCCL_ALGO: ${(error as Error).message}`, { diagnostic: 'EI0001' });
  }
  if (catalog.plugins.length > 0) provePlugins(catalog, table?.topology ?? parseShape(size));
  return catalog;
}

async function join(options: InitOptions, env: Environment, hostsRoot: boolean | undefined): Promise<Communicator> {
  checkOptions(options, OPTIONS, 'init');
  const { signal } = options;
  if (signal !== undefined && typeof signal?.addEventListener !== 'function')
    throw badArgument('init: signal is not an AbortSignal');
  // First, so that its thread starts while the table is read.
  const device = hookedDevice();
  const settings = readSettings(options, env);
  const placement = await place(options, settings, env);
  const { table, ...where } = placement;
  checkFabricFits(settings.fabric, where.size);
  const catalog = await checkedCatalog(placement, settings);
  const log = createLog(settings.logLevel, where.rank);
  if (where.rank === 0) for (const warning of [...settings.warnings, ...(table?.warnings ?? [])]) log('warn', warning);
  signal?.throwIfAborted();
  const config: JoinConfig = {
    ...where,
    topology: table?.topology,
    settings,
    hostsRoot: hostsRoot ?? where.hostsRoot,
    facts: factsOf(placement, settings, catalog),
    traceDirectory: variable(env, TRACE_VARIABLE),
  };
  const handle = newHandle();
  const abort = (): void => device.queue.tell('abort', handle);
  signal?.addEventListener('abort', abort);
  try {
    const topology = await device.queue.request<Topology>('join', handle, config);
    signal?.throwIfAborted();
    const world = { device, rank: where.rank, topology, settings, catalog };
    return new Communicator(new Member(world, handle, range(where.size), device.createStream()));
  } finally {
    signal?.removeEventListener('abort', abort);
  }
}

/** `init` with another environment, and perhaps with the root in another process than rank 0's. */
export async function initIn(env: Environment, options: InitOptions, hostsRoot?: boolean): Promise<Communicator> {
  hookReports();
  try {
    return await join(options, env, hostsRoot);
  } catch (caught) {
    const aborted = options?.signal?.aborted && !(caught instanceof HcclError);
    const error = aborted ? new HcclError('HCCL_E_REMOTE', 'init was aborted by its signal', { fatal: true }) : caught;
    if (error instanceof HcclError) initErrors.add(error);
    throw error;
  }
}

/** Joins the job that the rank table or the launcher describes. With neither, it gives a world of one. */
export const init = (options: InitOptions = {}): Promise<Communicator> => initIn(process.env, options);
