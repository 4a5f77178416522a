import { execFile, type ExecFileOptions } from 'node:child_process';
import { availableParallelism, cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { CLI } from './package-under-test.js';

export const [KiB, MiB] = [2 ** 10, 2 ** 20];

export const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

export const run = async (command: string, args: string[], options?: ExecFileOptions): Promise<string> =>
  (await promisify(execFile)(command, args, { maxBuffer: 2 ** 28, ...options, encoding: 'utf8' })).stdout;

export const hcclJson = async (...args) =>
  JSON.parse(await run(process.execPath, [CLI, ...args.map(String), '--json']));

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const isLarge = (bytes: number): boolean => bytes >= MiB;

export const sizeName = (bytes) =>
  bytes >= MiB ? `${bytes / MiB} MiB` : bytes >= KiB ? `${bytes / KiB} KiB` : `${bytes} B`;

/** Those of `all` that a variable lists, as in `SIZES=32B,1MiB`, or all of them if it is not set. */
export function picked<T>(variable: string, all: T[], nameOf: (item: T) => string = String): T[] {
  const names = all.map((item) => nameOf(item).replaceAll(' ', ''));
  const wanted = process.env[variable]?.split(',') ?? names;
  const unknown = wanted.find((name) => !names.includes(name));
  if (unknown !== undefined) throw new Error(`${variable} has "${unknown}"; there are ${names.join(', ')}`);
  return all.filter((_, i) => wanted.includes(names[i]));
}

export const digits = (value) => String(value >= 1000 ? Math.round(value) : Number(value.toPrecision(3)));

export function printTable(head, rows) {
  console.log(
    ['', ...[head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`), ''].join('\n'),
  );
}

/** Describes how a figure stands against its target, if it has one. A miss makes the exit status 1. */
export function verdict(value, limit, direction = 'at most') {
  if (limit === undefined) return digits(value);
  const met = direction === 'at most' ? value <= limit : value >= limit;
  if (!met) process.exitCode = 1;
  return `${digits(value)} (${met ? '' : 'MISSED: '}${direction} ${limit})`;
}

export const printMachine = () =>
  console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}`);

/** Runs the parts named on the command line, or all of them. */
export async function runParts(parts) {
  const named = process.argv.slice(2);
  const unknown = named.find((name) => !parts[name]);
  if (unknown) throw new Error(`${unknown} is not a part; there are ${Object.keys(parts).join(', ')}`);
  printMachine();
  for (const name of named.length > 0 ? named : Object.keys(parts)) await parts[name]();
}

/** The processor time and the peak memory of a whole Node process, in the median of a few runs. */
export async function usageOf(...args) {
  const report = `process.on('exit', () => console.log('\\n' + JSON.stringify(process.resourceUsage())))`;
  const runs = [];
  for (let i = 0; i < 3; i++) {
    const output = await run(process.execPath, [
      '--import',
      `data:text/javascript,${encodeURIComponent(report)}`,
      ...args,
    ]);
    runs.push(JSON.parse(output.trim().split('\n').at(-1)));
  }
  return {
    seconds: median(runs.map((each) => each.userCPUTime + each.systemCPUTime)) / 1e6,
    mib: median(runs.map(({ maxRSS }) => maxRSS)) / 1024,
  };
}
