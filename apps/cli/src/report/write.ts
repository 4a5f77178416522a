// Writes the HTML page of `--report`: its data as JSON, and the script that draws it.
import { readFileSync } from 'node:fs';
import { nameRanks, plural } from '@hccl/base';
import { busFactorOf, type Operation } from '@hccl/bench';
import { podsOf, serversOf, shapeOf, type RankTable, type Topology } from '@hccl/cluster';
import type { Fabric, Leaf, Level } from '@hccl/fabric';
import type { Calibration } from '@hccl/planner/calibration';
import { writeOutput } from '../output.js';
import { titleOfSweep } from '../read-log.js';
import type { ReportData, Results } from './data.js';

/** A table, or only the seats where a launcher gave no table. */
export type Seating = Pick<RankTable, 'topology'> & Partial<RankTable>;

const STYLE = `
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1120px; margin: 24px auto; padding: 0 20px }
h1 { font-size: 22px; margin: 0 0 6px; overflow-wrap: anywhere } h2 { font-size: 16px; margin: 22px 0 6px }
p { margin: 2px 0; color: #556070; overflow-wrap: anywhere } figure { margin: 0 }
.half { width: 545px; overflow-wrap: anywhere }
.row { display: flex; flex-wrap: wrap; gap: 8px 24px; align-items: flex-start } .servers { gap: 8px; margin: 8px 0 }
.server { border: 1px solid #b8c2cf; border-radius: 6px; padding: 4px 8px 8px; max-width: 330px; overflow-wrap: anywhere; font-size: 13px }
.rank { display: inline-block; min-width: 26px; margin: 2px 4px 0 0; padding: 2px; text-align: center; background: #e3ecfa; border-radius: 4px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums } td, th { padding: 2px 12px; text-align: right; border-bottom: 1px solid #e4e8ee }
select { font: inherit; margin-bottom: 6px } summary { cursor: pointer; margin-top: 18px; font-weight: 600 }`;

function describeLeaf({ servers, uplinkGBps, oversubscription }: Leaf): string {
  const size = typeof servers === 'number' ? `${plural(servers, 'server')} on each` : `${servers.length} of them`;
  return `Leaf switches: ${size}, with ${uplinkGBps ? `uplinks of ${uplinkGBps} GB/s` : `${oversubscription}:1 oversubscription`}`;
}

function describeLevels(fabric: Fabric, topology: Topology): string[] {
  if (!fabric.paced) return ['No throttle: links run as fast as this machine can.'];
  const { leaf } = fabric;
  const { nicsPerServer } = fabric.interServer;
  const line = (where: string, level: Level | undefined, wiring: string = 'a port for each rank'): string[] =>
    level
      ? [
          `${where}: ${level.link}, ${level.bandwidthGBps} GB/s, ${level.latencyUs} µs${level.stepUs ? `, ${level.stepUs} µs a step` : ''}, ${wiring}`,
        ]
      : [];
  return [
    ...line(
      'In a server',
      fabric.intraServer,
      fabric.intraServer.wiring === 'mesh' ? 'a link for each pair' : undefined,
    ),
    ...line(
      `Between groups of ${fabric.groupSize}`,
      topology.some(({ device }) => device >= fabric.groupSize!) ? fabric.interGroup : undefined,
    ),
    ...line(
      'Between servers',
      serversOf(topology).length > 1 ? fabric.interServer : undefined,
      nicsPerServer ? `${plural(nicsPerServer, 'NIC')} for each server` : undefined,
    ),
    ...(leaf ? [describeLeaf(leaf)] : []),
    ...line('Between pods', podsOf(topology).length > 1 ? fabric.interPod : undefined),
    ...fabric.overrides.map(({ ranks, bandwidthGBps, latencyUs }) =>
      [
        `Degraded, ${nameRanks(ranks)}:`,
        bandwidthGBps && `${bandwidthGBps} GB/s`,
        latencyUs !== undefined && `${latencyUs} µs`,
      ]
        .filter(Boolean)
        .join(' '),
    ),
  ];
}

export function writeReport(
  file: string,
  collective: Operation,
  { topology, entries }: Seating,
  fabric: Fabric,
  results: Results,
): void {
  writePage(file, {
    kind: 'calls',
    ...results,
    title: `${collective} on ${topology.length} ranks (${shapeOf(topology)}), fabric ${fabric.name}`,
    busFactor: busFactorOf(collective, topology.length),
    servers: serversOf(topology).map((ranks, i) => ({
      name: entries?.[ranks[0]].server ?? `server ${i}`,
      pod: entries?.[ranks[0]].pod,
      ranks,
    })),
    levels: describeLevels(fabric, topology),
  });
}

export function writeFitReport(file: string, { sweeps }: Calibration, summary: string[]): void {
  const series = sweeps.map(({ sweep, predictedUs, errorPercent }) => ({
    title: `${titleOfSweep(sweep)}: mean error ${errorPercent.toFixed(1)}%`,
    points: sweep.points.map(({ bytes, timeUs }, i) => ({ bytes, timeUs, predictedUs: predictedUs[i] })),
  }));
  writePage(file, { kind: 'fit', title: 'Measured and fitted times', summary, series });
}

/** One page that needs nothing else. Users' text goes in only as JSON, and the script sets it only as text. */
function writePage(file: string, data: ReportData): void {
  const script = readFileSync(new URL('./report-page.js', import.meta.url), 'utf8');
  writeOutput(file, [
    `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<title>hccl report</title>
<style>${STYLE}</style>
<body>
<script type="application/json" id="data">${JSON.stringify(data).replaceAll('<', '\\u003c')}</script>
<script>${script}</script>
`,
  ]);
}
