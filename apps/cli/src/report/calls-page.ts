// Runs in the browser, and draws the report of `bench` or `plan`.
import * as Plot from '@observablehq/plot';
import type { CallsReport, LinkLoad, Point } from './data.js';
import { element, section, size, table } from './dom.js';

const MAX_SERVERS_SHOWN = 32;

export function drawCalls(data: CallsReport): HTMLElement[] {
  const { points } = data;
  const measured = points.some((point) => point.timeUs !== undefined);
  const sizes = [...new Set(points.map((point) => point.bytes))];
  const drawable = points.filter((point) => point.bytes > 0 && point.predictedUs > 0);

  const names = [...new Set(points.map((point) => point.algorithm))];
  const palette = Plot.scale({ color: { type: 'categorical', domain: names } });
  const color = {
    domain: names,
    range: names.map((name, i) =>
      names.length > 10 ? `hsl(${(i * 137.5) % 360} 62% ${i % 2 ? 36 : 54}%)` : palette.apply(name),
    ),
  };

  function chart(label: string, type: 'log' | 'linear', y: (point: Point, us: number) => number): Element {
    const at = (key: 'timeUs' | 'predictedUs'): Plot.DotOptions & Plot.LineOptions => ({
      x: 'bytes',
      y: (point: Point) => y(point, point[key]!),
      stroke: 'algorithm',
    });
    const title = (point: Point): string =>
      `${point.algorithm}, ${size(point.bytes)}: ${(point.timeUs ?? point.predictedUs).toFixed(1)} µs${point.hostBound ? ', host-bound' : ''}`;
    const trusted = drawable.filter((point) => !point.hostBound);
    return Plot.plot({
      width: 545,
      height: 330,
      marginLeft: 52,
      marginRight: 28,
      inset: 8,
      color,
      x: {
        type: 'log',
        label: 'size',
      },
      y: { type, label, grid: true, zero: type === 'linear', tickFormat: type === 'log' ? '~s' : undefined },
      marks: [
        Plot.axisX(
          sizes.filter((bytes, i) => bytes > 0 && i % Math.ceil(sizes.length / 7) === 0),
          { text: size },
        ),
        Plot.line(drawable, { ...at('predictedUs'), strokeDasharray: measured ? '4 3' : undefined }),
        Plot.dot(trusted, {
          ...at(measured ? 'timeUs' : 'predictedUs'),
          fill: 'algorithm',
          r: measured ? 3.5 : 2,
          title,
        }),
        Plot.dot(
          drawable.filter((point) => point.hostBound),
          { ...at('timeUs'), symbol: 'times', r: 6, strokeWidth: 2, title, ariaDescription: 'host-bound' },
        ),
      ],
    });
  }

  function topology(): HTMLElement {
    const box = ({ name, pod, ranks }: CallsReport['servers'][number]): HTMLElement =>
      element(
        'div',
        'server',
        element('div', '', pod === undefined ? name : `${name} (pod ${pod})`),
        ...ranks.map((rank) => element('span', 'rank', String(rank))),
      );
    const more = data.servers.length - MAX_SERVERS_SHOWN;
    const servers = element(
      'div',
      'row servers',
      ...data.servers.slice(0, MAX_SERVERS_SHOWN).map(box),
      more > 0 ? `and ${more} more servers` : '',
    );
    return section('Topology', servers, ...data.levels.map((line) => element('p', '', line)));
  }

  function winners(): HTMLElement {
    const best = sizes.map((bytes) => points.find((point) => point.bytes === bytes && point.winner));
    const rows = best.map((point, i) => [
      size(sizes[i]),
      point?.algorithm ?? 'none: host-bound or wrong',
      (point?.timeUs ?? point?.predictedUs)?.toFixed(1) ?? '',
      point && best[i - 1] && point.algorithm !== best[i - 1]!.algorithm ? '← changes' : '',
    ]);
    return section('Where the winner changes', table(['size', 'winner', 'time (µs)', ''], rows));
  }

  function heatMap({ sent }: LinkLoad): Element {
    const ranks = sent.map((_, rank) => rank);
    const cells = sent.flatMap((row, from) => row.flatMap((bytes, to) => (bytes > 0 ? [{ from, to, bytes }] : [])));
    const axis = { domain: ranks, ticks: ranks.filter((rank) => rank % Math.ceil(ranks.length / 16) === 0) };
    const most = Math.max(1, ...cells.map((cell) => cell.bytes));
    return Plot.plot({
      width: 545,
      height: 330,
      x: { ...axis, label: 'to rank' },
      y: { ...axis, label: 'from rank' },
      color: {
        type: 'linear',
        domain: [0, most],
        range: ['#eef4fc', '#5b9be6'],
        legend: ranks.length > 8,
        tickFormat: size,
        ticks: 3,
      },
      marks: [
        Plot.frame({ stroke: '#b8c2cf' }),
        Plot.cell(cells, {
          x: 'to',
          y: 'from',
          fill: 'bytes',
          title: ({ from, to, bytes }) => `${from} → ${to}: ${size(bytes)}`,
        }),
        ranks.length <= 8 ? Plot.text(cells, { x: 'to', y: 'from', text: ({ bytes }) => size(bytes) }) : null,
      ],
    });
  }

  function links(): HTMLElement {
    if (data.links.length === 0)
      return section('Bytes on each link', element('p', '', 'There are too many ranks to draw.'));
    const select = element(
      'select',
      '',
      ...data.links.map((load) => element('option', '', `${load.algorithm}, ${size(load.bytes)}`)),
    ) as HTMLSelectElement;
    const holder = element('div', '');
    select.ariaLabel = 'algorithm and size';
    select.onchange = (): void => holder.replaceChildren(heatMap(data.links[select.selectedIndex]));
    const last = points.findLast((point) => point.winner);
    select.selectedIndex = Math.max(
      0,
      data.links.findIndex((load) => load.algorithm === last?.algorithm && load.bytes === last.bytes),
    );
    holder.append(heatMap(data.links[select.selectedIndex]));
    return section('Bytes on each link', select, holder);
  }

  const key = measured
    ? `Dots are measured and dashes predicted.${points.some((point) => point.hostBound) ? ' A cross is host-bound: the machine set that time, not the fabric.' : ''}`
    : 'All times are predicted.';
  const figures = points.map((point) => [
    size(point.bytes),
    point.algorithm,
    point.timeUs?.toFixed(1) ?? '',
    point.predictedUs.toFixed(1),
    point.hostBound ? 'host-bound' : '',
  ]);

  return [
    section('What this rests on', ...data.basis.map((line) => element('p', '', line))),
    topology(),
    section(
      'Time and bus bandwidth',
      element('p', '', key),
      Plot.legend({ color: { type: 'categorical', ...color } }),
      element(
        'div',
        'row',
        chart('time (µs)', 'log', (_, us) => us),
        chart('bus bandwidth (GB/s)', 'linear', (point, us) => (data.busFactor * point.bytes) / us / 1000),
      ),
    ),
    element('div', 'row', links(), winners()),
    element(
      'details',
      '',
      element('summary', '', 'All figures'),
      table(['size', 'algorithm', 'measured (µs)', 'predicted (µs)', ''], figures),
    ),
  ];
}
