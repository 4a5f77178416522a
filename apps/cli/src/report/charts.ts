// Runs in the browser: the forms of chart that several reports draw.
import * as Plot from '@observablehq/plot';
import { size } from './dom.js';

export const WIDTH = 1110;
export const HALF_WIDTH = 545;

/** Colours that are easy to tell apart. None is grey, which stands for what matters less. */
export const PALETTE = ['#4269d0', '#ff725c', '#3ca951', '#efb118', '#a463f2', '#6cc5b0', '#ff8ab7', '#9c6b4e'];

const MAX_LABEL_CHARACTERS = 56;
const CHARACTER_PIXELS = 5.6;
const TICK_PIXELS = 16;

/** Names that are compared mostly differ at their ends. */
export const shortened = (name: string): string =>
  name.length > MAX_LABEL_CHARACTERS ? `…${name.slice(1 - MAX_LABEL_CHARACTERS)}` : name;

/** The room that an axis needs for these labels. */
const marginFor = (names: string[]): number =>
  TICK_PIXELS + CHARACTER_PIXELS * Math.max(0, ...names.map((name) => shortened(name).length));

/** At most `most` of the values, evenly spread, for the ticks of an axis. */
export const thinned = <T>(values: T[], most: number): T[] =>
  values.filter((_, i) => i % Math.ceil(values.length / most) === 0);

/** A chart across the page, with a row for each name. */
export const rowChart = (names: string[], options: Plot.PlotOptions): Element =>
  Plot.plot({ width: WIDTH, marginLeft: marginFor(names), ...options });

/** For a text at the end of a bar. */
export const AFTER_BAR = { dx: 6, textAnchor: 'start' } as const;

export const LOG_TIME_AXIS: Plot.ScaleOptions = { type: 'log', label: 'time (µs)', grid: true, tickFormat: '~s' };

/** A chart of half the page, over the sizes of a call. */
export const sizeChart = (ticks: number[], options: Plot.PlotOptions, ...marks: Plot.Markish[]): Element =>
  Plot.plot({
    width: HALF_WIDTH,
    marginLeft: 52,
    marginRight: 28,
    inset: 8,
    x: { type: 'log', label: 'size' },
    ...options,
    marks: [Plot.axisX(ticks, { text: size }), ...marks],
  });
