// Runs in the browser, and draws the report of `calibrate`: a chart for each table of the logs.
import * as Plot from '@observablehq/plot';
import { LOG_TIME_AXIS, sizeChart, thinned } from './charts.js';
import type { FitReport, FittedSeries } from './data.js';
import { allFigures, element, paragraph, sideBySide, size, table } from './dom.js';

const TICKS = 6;

function chart({ title, points }: FittedSeries): HTMLElement {
  const tip = ({ bytes, timeUs, predictedUs }: FittedSeries['points'][number]): string =>
    `${size(bytes)}: measured ${timeUs} µs, fitted ${predictedUs.toFixed(1)} µs`;
  const plot = sizeChart(
    thinned([...new Set(points.map(({ bytes }) => bytes))], TICKS),
    { height: 260, y: LOG_TIME_AXIS },
    Plot.line(points, { x: 'bytes', y: 'predictedUs', stroke: '#2f6fc4' }),
    Plot.dot(points, { x: 'bytes', y: 'timeUs', fill: '#1c2430', r: 2.5, title: tip }),
  );
  return element('figure', 'half', element('h2', '', title), plot);
}

export function drawFit({ summary, series }: FitReport): HTMLElement[] {
  const rows = series.flatMap(({ title, points }) => [
    element('h2', '', title),
    table(
      ['size', 'measured (µs)', 'fitted (µs)'],
      points.map(({ bytes, timeUs, predictedUs }) => [size(bytes), timeUs.toFixed(1), predictedUs.toFixed(1)]),
    ),
  ]);
  const key = 'Dots are measured on the hardware, and lines are what the fitted fabric predicts.';
  return [...[...summary, key].map(paragraph), sideBySide(...series.map(chart)), allFigures(...rows)];
}
