// Runs in the browser, and draws the report of `calibrate`: a chart for each table of the logs.
import * as Plot from '@observablehq/plot';
import type { FitReport, FittedSeries } from './data.js';
import { element, size, table } from './dom.js';

const TICKS = 6;

function chart({ title, points }: FittedSeries): HTMLElement {
  const sizes = [...new Set(points.map(({ bytes }) => bytes))];
  const plot = Plot.plot({
    width: 545,
    height: 260,
    marginLeft: 52,
    marginRight: 28,
    inset: 8,
    x: { type: 'log', label: 'size' },
    y: { type: 'log', label: 'time (µs)', grid: true, tickFormat: '~s' },
    marks: [
      Plot.axisX(
        sizes.filter((_, i) => i % Math.ceil(sizes.length / TICKS) === 0),
        { text: size },
      ),
      Plot.line(points, { x: 'bytes', y: 'predictedUs', stroke: '#2f6fc4' }),
      Plot.dot(points, {
        x: 'bytes',
        y: 'timeUs',
        fill: '#1c2430',
        r: 2.5,
        title: ({ bytes, timeUs, predictedUs }) =>
          `${size(bytes)}: measured ${timeUs} µs, fitted ${predictedUs.toFixed(1)} µs`,
      }),
    ],
  });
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
  return [
    ...[...summary, 'Dots are measured on the hardware, and lines are what the fitted fabric predicts.'].map((line) =>
      element('p', '', line),
    ),
    element('div', 'row', ...series.map(chart)),
    element('details', '', element('summary', '', 'All figures'), ...rows),
  ];
}
