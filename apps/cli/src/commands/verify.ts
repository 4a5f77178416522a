// `hccl verify`: proves algorithms over many shapes.
import { readSettings } from '@hccl/settings';
import { CLUSTER_FLAGS, clusterOf, environmentOf, FABRIC_FLAGS, hasCluster, text } from '@hccl/model';
import { badArgument, plural } from '@hccl/base';
import { loadFabric, networkOf } from '@hccl/fabric';
import {
  allSubjects,
  fitsNothing,
  loadCatalog,
  proveSubject,
  subjectOf,
  topologiesOf,
  usualShapes,
} from '@hccl/planner';
import { COLLECTIVES, parseCollective } from '@hccl/schedule';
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
    throw badArgument(`verify takes up to ${MAX_VERIFIED_RANKS} ranks, not ${given[0].length}`);
  const named = flags.list('algo').filter((name) => name !== 'all');
  const subjects = named.length > 0 ? named.map((name) => subjectOf(catalog.get(name), name)) : allSubjects(catalog);

  const results = subjects.map((subject) => {
    const topologies = given ?? topologiesOf(fabric, subject.shapes ?? usualShapes(most), most);
    const { proofs, flaw } = proveSubject(subject, topologies, collectives, ({ length }) =>
      showProgress(`proving ${subject.name} on ${plural(length, 'rank')}`),
    );
    return { algorithm: subject.name, proofs, error: flaw?.message ?? null };
  });
  showProgress('');
  const idle = results.find(({ algorithm, proofs, error }) => named.includes(algorithm) && proofs === 0 && !error);
  if (idle) throw fitsNothing(idle.algorithm);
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
