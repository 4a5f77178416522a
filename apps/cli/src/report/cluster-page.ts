// Runs in the browser, and draws a cluster: its leaves, servers and ranks, shaded by how busy their links are.
import type { ClusterView, ServerView } from './data.js';
import { element, paragraph } from './dom.js';

const MAX_SERVERS_SHOWN = 128;
const SHADING_KEY =
  'Each figure and shade is the share of the step in which the busiest link there carries data. Point at a rank for its own.';

const percent = (share: number | undefined): string => `${Math.round(100 * (share ?? 0))}%`;

export function drawCluster({ servers, levels, busy }: ClusterView): HTMLElement[] {
  const chip = (text: string, share: number | undefined): HTMLElement => {
    const node = element('span', 'rank', text);
    if (!busy) return node;
    node.style.background = `hsl(18 90% ${97 - 42 * Math.min(1, share ?? 0)}%)`;
    node.title = `busy for ${percent(share)} of the step`;
    return node;
  };
  const drawServer = ({ name, pod, ranks }: ServerView, index: number): HTMLElement => {
    const ports = busy ? `, ports ${percent(Math.max(...ranks.map((rank) => busy.port[rank] ?? 0)))}` : '';
    const nics = busy?.nic[index] ? [chip(`NICs ${percent(busy.nic[index])}`, busy.nic[index])] : [];
    const title = element('div', '', `${name}${pod === undefined ? '' : ` (pod ${pod})`}${ports}`);
    return element('div', 'server', title, ...ranks.map((rank) => chip(String(rank), busy?.port[rank])), ...nics);
  };
  const shown = servers.slice(0, MAX_SERVERS_SHOWN);
  const drawLeaf = (leaf: number | undefined): HTMLElement => {
    const ofLeaf = shown.flatMap((server, i) => (server.leaf === leaf ? drawServer(server, i) : []));
    const row = element('div', 'row servers', ...ofLeaf);
    if (leaf === undefined) return row;
    const title = busy ? `leaf ${leaf}, uplink ${percent(busy.uplink[leaf])}` : `leaf ${leaf}`;
    return element('div', 'leaf', chip(title, busy?.uplink[leaf]), row);
  };
  const more = servers.length - shown.length;
  return [
    ...[...new Set(shown.map(({ leaf }) => leaf))].map(drawLeaf),
    ...[...(more > 0 ? [`There are ${more} more servers.`] : []), ...(busy ? [SHADING_KEY] : []), ...levels].map(
      paragraph,
    ),
  ];
}
