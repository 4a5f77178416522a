// Runs in the browser, and draws the report of `replay`.
import * as Plot from '@observablehq/plot';
import { AFTER_BAR, PALETTE, rowChart, shortened } from './charts.js';
import { drawCluster } from './cluster-page.js';
import type { MeasuredView, StepDetail, StepReport } from './data.js';
import { chooser, duration, opening, paragraph, section, sideBySide, textTable } from './dom.js';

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

/** Names may repeat, so rows go by their numbers. */
const timeChart = (
  names: string[],
  color: Plot.ScaleOptions,
  y: Plot.ScaleOptions,
  ...marks: Plot.Markish[]
): Element =>
  rowChart(names, {
    height: AXIS_HEIGHT + ROW_HEIGHT * names.length,
    marginRight: 70,
    color: { ...color, legend: true },
    x: { label: 'time (ms)', grid: true, zero: true },
    y: { ...y, label: null, tickFormat: (row: number) => shortened(names[row]) },
    marks,
  });

function breakdown(details: StepDetail[], color: Plot.ScaleOptions): Element {
  const names = details.map(({ name }) => name);
  const parts = details.flatMap(({ parts }, row) => parts.map(({ label, us }) => ({ row, label, ms: us / 1000 })));
  const ends = details.map(({ predictedUs }, row) => ({ row, ms: predictedUs / 1000, text: duration(predictedUs) }));
  const title = ({ label, ms }: (typeof parts)[number]): string => `${label}: ${duration(1000 * ms)}`;
  const bars = Plot.barX(parts, { y: 'row', x: 'ms', fill: 'label', title });
  return timeChart(
    names,
    color,
    { type: 'band' },
    bars,
    Plot.text(ends, { y: 'row', x: 'ms', text: 'text', ...AFTER_BAR }),
  );
}

function timelineOf({ timeline }: StepDetail, color: Plot.ScaleOptions): Element {
  const names = timeline.map(({ name }) => name);
  const bars = timeline.flatMap(({ bars }, row) => bars.map((bar) => ({ ...bar, row })));
  const heightOf = (row: number, share: number): number => row + ROW_FILL * (0.5 - share);
  const rects = Plot.rect(bars, {
    x1: 'startMs',
    x2: 'endMs',
    y1: ({ row, bottom }) => heightOf(row, bottom),
    y2: ({ row, top }) => heightOf(row, top),
    fill: 'label',
    title: 'title',
    shapeRendering: 'crispEdges',
    ariaDescription: 'timeline',
  });
  return timeChart(names, color, { domain: [timeline.length - 0.5, -0.5], ticks: [...names.keys()] }, rects);
}

const drawMeasured = ({ tables, notes }: MeasuredView): HTMLElement =>
  section('Measured and predicted', sideBySide(...tables.map((table) => textTable(table))), paragraph(notes.join(' ')));

function drawDetail(detail: StepDetail, color: Plot.ScaleOptions): HTMLElement[] {
  const key =
    'A call lasts from when its rank is ready, so it includes the wait for its peers. Where ops are too many to draw, each column shows how the time was divided.';
  return [
    ...(detail.measured ? [drawMeasured(detail.measured)] : []),
    section('Timeline', paragraph(key), timelineOf(detail, color)),
    sideBySide(
      section('Exposed communication', textTable(detail.exposure)),
      section('The busiest links', textTable(detail.links)),
    ),
    section('Load on the topology', ...drawCluster(detail.cluster)),
    section(
      'Algorithms',
      paragraph('Each time is that of one call, while all the lists of its group make it at once.'),
      textTable(detail.advice),
    ),
  ];
}

export function drawStep(data: StepReport): HTMLElement[] {
  const { details, comparison } = data;
  const color = colorsOf(details);
  const names = details.map(({ name }) => name);
  const chosen = chooser('result', names, data.fastest, (i) => drawDetail(details[i], color));
  return [
    ...opening(data),
    section('Where the time goes', breakdown(details, color), comparison ? textTable(comparison) : ''),
    comparison ? section('In detail', ...chosen) : chosen[1],
  ];
}
