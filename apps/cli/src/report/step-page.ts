// Runs in the browser, and draws the report of `replay`.
import * as Plot from '@observablehq/plot';
import { drawCluster } from './cluster-page.js';
import type { StepDetail, StepReport } from './data.js';
import { chooser, duration, element, marginFor, opening, PALETTE, section, shortened, textTable } from './dom.js';

const WIDTH = 1110;
const ROW_HEIGHT = 30;
const AXIS_HEIGHT = 45;
/** The share of a timeline's row that its bars fill. */
const ROW_FILL = 0.8;
const COMPUTE_COLOR = '#b8c2cf';

function colorsOf(details: StepDetail[]): Plot.ScaleOptions {
  const labels = [...new Set(details.flatMap(({ parts }) => parts.map(({ label }) => label)))].filter(
    (label) => label !== 'compute',
  );
  return {
    type: 'categorical',
    domain: ['compute', ...labels],
    range: [COMPUTE_COLOR, ...labels.map((_, i) => PALETTE[i % PALETTE.length])],
  };
}

function breakdown(details: StepDetail[], color: Plot.ScaleOptions): Element {
  const names = details.map(({ name }) => name);
  const parts = details.flatMap(({ parts }, row) => parts.map(({ label, us }) => ({ row, label, ms: us / 1000 })));
  return Plot.plot({
    width: WIDTH,
    height: AXIS_HEIGHT + ROW_HEIGHT * details.length,
    marginLeft: marginFor(names),
    marginRight: 70,
    color: { ...color, legend: true },
    x: { label: 'time (ms)', grid: true },
    y: { type: 'band', label: null, tickFormat: (row: number) => shortened(names[row]) },
    marks: [
      Plot.barX(parts, {
        y: 'row',
        x: 'ms',
        fill: 'label',
        title: ({ label, ms }) => `${label}: ${duration(1000 * ms)}`,
      }),
      Plot.text(details, {
        y: (_, row) => row,
        x: (each) => each.predictedUs / 1000,
        text: (each) => duration(each.predictedUs),
        dx: 6,
        textAnchor: 'start',
      }),
    ],
  });
}

function timelineOf({ timeline }: StepDetail, color: Plot.ScaleOptions): Element {
  const names = timeline.map(({ name }) => name);
  const bars = timeline.flatMap(({ bars }, row) => bars.map((bar) => ({ ...bar, row })));
  const heightOf = (row: number, share: number): number => row + ROW_FILL * (0.5 - share);
  return Plot.plot({
    width: WIDTH,
    height: AXIS_HEIGHT + ROW_HEIGHT * timeline.length,
    marginLeft: marginFor(names),
    marginRight: 70,
    color: { ...color, legend: true },
    x: { label: 'time (ms)', grid: true, zero: true },
    y: {
      domain: [timeline.length - 0.5, -0.5],
      label: null,
      ticks: [...names.keys()],
      tickFormat: (row: number) => shortened(names[row]),
    },
    marks: [
      Plot.rect(bars, {
        x1: 'startMs',
        x2: 'endMs',
        y1: ({ row, bottom }) => heightOf(row, bottom),
        y2: ({ row, top }) => heightOf(row, top),
        fill: 'label',
        title: 'title',
        shapeRendering: 'crispEdges',
        ariaDescription: 'timeline',
      }),
    ],
  });
}

function drawDetail(detail: StepDetail, color: Plot.ScaleOptions): HTMLElement[] {
  const key =
    'A call lasts from when its rank is ready, so it includes the wait for its peers. Where ops are too many to draw, each column shows how the time was divided.';
  return [
    section('Timeline', element('p', '', key), timelineOf(detail, color)),
    element(
      'div',
      'row',
      section('Exposed communication', textTable(detail.exposure)),
      section('The busiest links', textTable(detail.links)),
    ),
    section('Load on the topology', ...drawCluster(detail.cluster)),
    section(
      'Algorithms',
      element('p', '', 'Each time is that of one call, while all the lists of its group make it at once.'),
      textTable(detail.advice),
    ),
  ];
}

export function drawStep(data: StepReport): HTMLElement[] {
  const { details, comparison } = data;
  const color = colorsOf(details);
  const chosen = chooser(
    'result',
    details.map(({ name }) => name),
    data.fastest,
    (i) => drawDetail(details[i], color),
  );
  return [
    ...opening(data),
    section('Where the time goes', breakdown(details, color), comparison ? textTable(comparison) : ''),
    comparison ? section('In detail', ...chosen) : chosen[1],
  ];
}
