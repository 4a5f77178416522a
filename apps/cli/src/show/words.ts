// The words for a schedule and its flaw, which the text and the page share.
import { existsSync, readFileSync } from 'node:fs';
import type { Rounds, Shown } from '@hccl/model';
import { formatBytes, plural, printable } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { bytesOf } from '@hccl/planner';
import { blockCount, type Flaw, type Move, originOf, type Problem, type Slice, traitsOf } from '@hccl/schedule';

const SLICES_NAMED = 8;
const MAX_SOURCE_CHARACTERS = 160;

export function titleOf({ algorithm, requested, problem, rank }: Shown): string {
  const { collective, topology, root } = problem;
  const cluster = `${plural(topology.length, 'rank')} (${shapeOf(topology)})`;
  const more = [
    traitsOf(collective).rooted ? `, root ${root}` : '',
    rank === undefined ? '' : `, as rank ${rank} sees it`,
  ];
  const choice = requested === algorithm.name ? '' : `, which ${requested} chooses`;
  return `${algorithm.name}${choice}: ${collective} of ${formatBytes(bytesOf(problem))} on ${cluster}${more.join('')}`;
}

export function nameRounds({ first, count, schedule }: Rounds): string {
  const bytes = formatBytes(bytesOf(schedule.problem));
  return count > 1 ? `rounds ${first} to ${first + count - 1}, each of ${bytes}` : `round ${first}, of ${bytes}`;
}

export function keyToSlices({ collective }: Problem): string {
  const { dimensions } = traitsOf(collective);
  if (dimensions === 0) return 'Slices are ranges of elements.';
  const blocks = dimensions === 1 ? "Block i is rank i's." : 'Block i>j is what rank i has for rank j.';
  return `Slices are blocks, or ranges of their elements. ${blocks}`;
}

function nameSlice({ block, start, end }: Slice, problem: Problem): string {
  const { dimensions } = traitsOf(problem.collective);
  const size = problem.topology.length;
  const elements = `[${start}, ${end})`;
  if (dimensions === 0) return elements;
  const name = dimensions === 1 ? String(block) : `${Math.floor(block / size)}>${block % size}`;
  return start === 0 && end === blockCount(problem, block) ? name : name + elements;
}

/** The cells of a move's row: its ends, size, effect and slices. */
export function cellsOf({ from, to, bytes, reduce, slices, send, receive }: Move, problem: Problem): string[] {
  const named = slices.slice(0, SLICES_NAMED).map((slice) => nameSlice(slice, problem));
  if (slices.length > SLICES_NAMED) named.push(`and ${slices.length - SLICES_NAMED} more`);
  const effect = !send ? 'never sent' : !receive ? 'never received' : reduce ? 'reduce' : 'copy';
  const noun = traitsOf(problem.collective).dimensions === 0 ? '' : slices.length > 1 ? 'blocks ' : 'block ';
  return [`${from} -> ${to}`, formatBytes(bytes), effect, noun + named.join(' ')];
}

/** An origin such as `ring.mjs:12`, with the text of that line. */
function quote(origin: string): string {
  const [, file, line] = /^(.*):(\d+)$/.exec(origin) ?? [];
  const text = file && existsSync(file) ? readFileSync(file, 'utf8').split('\n')[Number(line) - 1] : undefined;
  return printable(text ? `${origin}: ${text.trim().slice(0, MAX_SOURCE_CHARACTERS)}` : origin);
}

export function describeFlaw({ message, sites }: Flaw): string[] {
  const origins = new Set(sites.flatMap((site) => originOf(site) ?? []));
  return [...message.split('\n').map(printable), ...[...origins].map((origin) => `written at ${quote(origin)}`)];
}
