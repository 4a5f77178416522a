// Runs in the browser: the pieces that all reports are built from. They set users' text only as text.
import type { Opening, TextTable } from './data.js';

export function element(tag: string, className: string, ...children: (Node | string)[]): HTMLElement {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export const section = (title: string, ...children: (Node | string)[]): HTMLElement =>
  element('section', '', element('h2', '', title), ...children);

export const table = (head: string[], rows: string[][]): HTMLElement =>
  element(
    'table',
    '',
    ...[head, ...rows].map((cells, i) => element('tr', '', ...cells.map((cell) => element(i ? 'td' : 'th', '', cell)))),
  );

export function textTable({ rows: [head, ...rows], left }: TextTable): HTMLElement {
  const node = table(head, rows);
  for (const row of Array.from(node.children)) for (const column of left) row.children[column].className = 'left';
  return node;
}

export function duration(us: number): string {
  const power = Math.min(2, Math.floor(Math.log10(Math.max(us, 1)) / 3));
  return `${Number((us / 1000 ** power).toPrecision(4))} ${['µs', 'ms', 's'][power]}`;
}

export function opening({ conclusion: [answer, ...more], basis }: Opening): HTMLElement[] {
  return [
    element('section', 'conclusion', element('p', 'answer', answer), ...more.map((line) => element('p', '', line))),
    section('What this rests on', element('ul', '', ...basis.map((line) => element('li', '', line)))),
  ];
}

/** A menu, and a place that holds what `draw` gives for the choice. */
export function chooser(
  label: string,
  choices: string[],
  first: number,
  draw: (choice: number) => Element[],
): HTMLElement[] {
  const select = element('select', '', ...choices.map((choice) => element('option', '', choice))) as HTMLSelectElement;
  const holder = element('div', '', ...draw(first));
  select.ariaLabel = label;
  select.selectedIndex = first;
  select.onchange = (): void => holder.replaceChildren(...draw(select.selectedIndex));
  return [select, holder];
}

/** Colours that are easy to tell apart. None is grey, which stands for what matters less. */
export const PALETTE = ['#4269d0', '#ff725c', '#3ca951', '#efb118', '#a463f2', '#6cc5b0', '#ff8ab7', '#9c6b4e'];

const MAX_LABEL_CHARACTERS = 56;
const CHARACTER_PIXELS = 5.6;
const TICK_PIXELS = 16;

/** Names that are compared mostly differ at their ends. */
export const shortened = (name: string): string =>
  name.length > MAX_LABEL_CHARACTERS ? `…${name.slice(1 - MAX_LABEL_CHARACTERS)}` : name;

/** The room that an axis needs for these labels. */
export const marginFor = (names: string[]): number =>
  TICK_PIXELS + CHARACTER_PIXELS * Math.max(0, ...names.map((name) => shortened(name).length));
