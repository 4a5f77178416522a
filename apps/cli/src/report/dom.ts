// Runs in the browser: the pieces that all reports are built from. They set users' text only as text.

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
