// `hccl verify`: proves algorithms over many shapes.
import { readSettings } from '@hccl/settings';
import { CLUSTER_FLAGS, clusterOf, environmentOf, FABRIC_FLAGS, hasCluster, text } from '@hccl/model';
import { HcclError, plural, range } from '@hccl/base';
import { parseShape, type Topology } from '@hccl/cluster';
import { loadFabric, networkOf } from '@hccl/fabric';
import { loadCatalog } from '@hccl/planner';
import {
  type Algorithm,
  type Catalog,
  COLLECTIVES,
  parseCollective,
  proveOn,
  strict,
  UNEVEN_AND_EVEN_SHAPES,
} from '@hccl/schedule';
import { JSON_FLAG, parseFlags } from '../flags.js';
import { alignColumns, printJson, showProgress } from '../output.js';

const MAX_VERIFIED_RANKS = 128;
/** Just past a power of two, where algorithms have their special cases. */
const DEFAULT_MAX_RANKS = 33;

const FLAGS = {
  ...CLUSTER_FLAGS,
  ...FABRIC_FLAGS,
  ...JSON_FLAG,
  algo: text('the algorithms to prove, with commas; by default all, and their compositions'),
  'max-ranks': text(`without a cluster, prove from 1 to this many ranks; ${DEFAULT_MAX_RANKS} by default`),
};

/** Compositions add no new steps, only new ways to cut the data, so a few awkward shapes cover them. */
const COMPOSITION_SHAPES = ['2x2', '3x3', '1+4+2', '8+2', '2x3x2'];

interface Subject {
  name: string;
  algorithms: Algorithm[];
  topologies: Topology[];
}

function everything(catalog: Catalog, topologies: Topology[], composedOn: Topology[]): Subject[] {
  const flat = catalog.flatNames;
  const pairs = flat.flatMap((inner) => flat.map((outer) => `${inner}+${outer}`));
  const composed = [...pairs, ...pairs.map((pair) => `mesh+${pair}`)].map((name) => catalog.get(name));
  return [
    ...[...catalog.bare, strict].map((algorithm) => ({ name: algorithm.name, algorithms: [algorithm], topologies })),
    { name: 'compositions', algorithms: composed, topologies: composedOn },
  ];
}

export default async function verify(args: string[]): Promise<number> {
  const flags = await parseFlags(args, 'verify [COLLECTIVE] [CLUSTER] [OPTIONS]', FLAGS);
  flags.expectWords(1);
  const collectives = flags.words.length > 0 ? [parseCollective(flags.words[0])] : COLLECTIVES;
  const settings = readSettings({}, environmentOf(flags));
  const catalog = await loadCatalog(settings.plugins);
  // Without a cluster, the overrides and leaves of HCCL_FABRIC would not fit most of the shapes.
  const fabric = loadFabric(hasCluster(flags) ? settings.fabric : flags.text('fabric'));
  const most = flags.whole('max-ranks', 1, MAX_VERIFIED_RANKS) ?? DEFAULT_MAX_RANKS;
  const table = hasCluster(flags) ? clusterOf(flags).table : undefined;
  const given = table && [networkOf(fabric, table.topology, table.serverIds).topology];
  if (given && given[0].length > MAX_VERIFIED_RANKS)
    throw new HcclError('HCCL_E_PARA', `verify takes up to ${MAX_VERIFIED_RANKS} ranks, not ${given[0].length}`);
  const upToMost = (shapes: (string | number)[]): Topology[] =>
    shapes
      .map(parseShape)
      .filter(({ length }) => length <= most)
      .map((topology) => networkOf(fabric, topology).topology);
  const topologies = given ?? upToMost([...range(most).map((i) => i + 1), ...UNEVEN_AND_EVEN_SHAPES]);
  const named = flags.list('algo').filter((name) => name !== 'all');
  const subjects =
    named.length > 0
      ? named.map((name) => ({ name, algorithms: [catalog.get(name)], topologies }))
      : everything(catalog, topologies, given ?? upToMost(COMPOSITION_SHAPES));

  const results = subjects.map(({ name, algorithms, topologies }) => {
    let proofs = 0;
    try {
      for (const topology of topologies) {
        showProgress(`proving ${name} on ${plural(topology.length, 'rank')}`);
        for (const algorithm of algorithms) proofs += proveOn(algorithm, topology, collectives);
      }
      return { algorithm: name, proofs, error: null };
    } catch (error) {
      if (!(error instanceof HcclError)) throw error;
      return { algorithm: name, proofs, error: error.message };
    }
  });
  showProgress('');
  const idle = results.find(({ algorithm, proofs, error }) => named.includes(algorithm) && proofs === 0 && !error);
  if (idle) throw new HcclError('HCCL_E_NOT_SUPPORT', `${idle.algorithm} fits none of these collectives and shapes`);
  const ok = results.every(({ error }) => error === null);
  const rows = results.map(({ algorithm, proofs, error }) => [
    algorithm,
    String(proofs),
    error ?? (proofs > 0 ? 'proved' : 'does not fit'),
  ]);
  if (flags.has('json')) printJson({ ok, results });
  else console.log(alignColumns([['algorithm', 'proofs', 'result'], ...rows], [0, 2]).join('\n'));
  return ok ? 0 : 1;
}
