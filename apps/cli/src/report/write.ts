// Writes the HTML page of `--report`: its data as JSON, and the script that draws it.
import { readFileSync } from 'node:fs';
import { busFactorOf, type Operation } from '@hccl/bench';
import { type RankTable, shapeOf } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import { type OutputFile, writeOutput } from '../output-files.js';
import { clusterViewOf } from './cluster-view.js';
import type { ReportData, Results } from './data.js';

const STYLE = `
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1120px; margin: 24px auto; padding: 0 20px }
h1 { font-size: 22px; margin: 0 0 6px; overflow-wrap: anywhere } h2 { font-size: 16px; margin: 22px 0 6px }
p { margin: 2px 0; color: #556070; overflow-wrap: anywhere } figure { margin: 0 }
.conclusion { background: #f1f5fc; border-left: 4px solid #4269d0; padding: 10px 14px; margin-top: 12px } .conclusion p { color: inherit; margin: 4px 0 }
.answer { font-size: 18px; font-weight: 600 } ul { margin: 0; padding-left: 20px; color: #556070; font-size: 14px; overflow-wrap: anywhere }
.leaf { border: 1px dashed #8793a3; border-radius: 8px; padding: 4px 8px 0; margin: 8px 0 } .leaf > .rank { padding: 2px 8px; font-size: 13px } td.left, th.left { text-align: left }
.half { width: 545px; overflow-wrap: anywhere }
.row { display: flex; flex-wrap: wrap; gap: 8px 24px; align-items: flex-start } .servers { gap: 8px; margin: 8px 0 }
.server { border: 1px solid #b8c2cf; border-radius: 6px; padding: 4px 6px 6px; max-width: 330px; overflow-wrap: anywhere; font-size: 13px }
.rank { display: inline-block; min-width: 25px; margin: 2px 2px 0 0; padding: 2px; text-align: center; background: #e3ecfa; border-radius: 4px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums } td, th { padding: 2px 12px; text-align: right; border-bottom: 1px solid #e4e8ee }
select { font: inherit; margin-bottom: 6px } summary { cursor: pointer; margin-top: 18px; font-weight: 600 }`;

export async function writeReport(
  file: OutputFile,
  collective: Operation,
  network: Network,
  table: RankTable | undefined,
  results: Results,
): Promise<void> {
  const { topology, fabric } = network;
  await writePage(file, {
    kind: 'calls',
    ...results,
    title: `${collective} on ${topology.length} ranks (${shapeOf(topology)}), fabric ${fabric.name}`,
    busFactor: busFactorOf(collective, topology.length),
    cluster: clusterViewOf(network, table),
  });
}

/** One page that needs nothing else. Users' text goes in only as JSON, and the script sets it only as text. */
export async function writePage(file: OutputFile, data: ReportData): Promise<void> {
  const script = readFileSync(new URL('./report-page.js', import.meta.url), 'utf8');
  await writeOutput(file, [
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
