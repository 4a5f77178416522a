// `hccl table`: checks and draws a rank table, or writes a new one.
import { CLUSTER_FLAGS, clusterOf, type Flags, text } from '@hccl/model';
import { badArgument, plural, printable } from '@hccl/base';
import { podsOf, type RankTable, readRankTable, serversOf, shapeOf, tableFor } from '@hccl/cluster';
import { JSON_FLAG, parseFlags } from '../flags.js';
import { outputFileOf, writeDocument } from '../output-files.js';
import { printJson } from '../output.js';

const FLAGS = {
  ...CLUSTER_FLAGS,
  ...JSON_FLAG,
  output: text('for new: the file to write, which must not exist; stdout by default', ['o', 'out']),
};

function draw({ entries, topology }: RankTable): string[] {
  const [servers, pods] = [serversOf(topology), podsOf(topology)];
  const drawServer = (ranks: number[]): string[] => {
    const columns = ranks.map((rank) => [String(rank), String(entries[rank].device ?? '?')]);
    const row = (i: number): string =>
      columns.map((cells) => cells[i].padStart(Math.max(cells[0].length, cells[1].length))).join(' | ');
    return [`server ${printable(entries[ranks[0]].server)}`, `  rank   | ${row(0)} |`, `  device | ${row(1)} |`];
  };
  const summary = [
    plural(entries.length, 'rank'),
    plural(servers.length, 'server'),
    ...(pods.length > 1 ? [`${pods.length} pods`] : []),
  ];
  const body = pods.flatMap((pod) => {
    const lines = pod.flatMap((server) => drawServer(servers[server]));
    return pods.length > 1
      ? [`pod ${printable(entries[servers[pod[0]][0]].pod ?? '')}`, ...lines.map((line) => `  ${line}`)]
      : lines;
  });
  return [`${summary.join(', ')} (shape ${shapeOf(topology)})`, ...body];
}

function check(flags: Flags): void {
  flags.expectWords(2);
  const file = flags.words[1] ?? flags.text('rank-table');
  if (file === undefined) throw badArgument('no file is given: hccl table check FILE');
  const table = readRankTable(file);
  const { topology, warnings } = table;
  if (flags.has('json'))
    printJson({ ranks: topology.length, servers: serversOf(topology), pods: podsOf(topology), warnings });
  else console.log([...draw(table), ...warnings.map((warning) => `warning: ${warning}`)].join('\n'));
}

async function create(flags: Flags): Promise<void> {
  flags.expectWords(1);
  const table = tableFor(clusterOf(flags).table.topology);
  await writeDocument(outputFileOf(flags, 'output'), `${JSON.stringify(table, null, 2)}\n`);
}

export default async function table(args: string[]): Promise<number> {
  const flags = await parseFlags(
    args,
    'table check FILE [--json]\n       hccl table new --shape SHAPE [-o FILE]',
    FLAGS,
  );
  if (flags.words[0] === 'check') check(flags);
  else if (flags.words[0] === 'new') await create(flags);
  else throw badArgument('say what to do: hccl table check FILE, or hccl table new --shape 2x4');
  return 0;
}
