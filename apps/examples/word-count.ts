// Counts the words of some files. Each rank reads its share, and each word is added up on one rank.
// npx hccl run --ranks 4 apps/examples/word-count.ts README.md LICENSE
import { readFileSync } from 'node:fs';
import { init } from 'hccl-node';

type Counts = Map<string, number>;

const comm = await init();
const lines = process.argv.slice(2).flatMap((file) => readFileSync(file, 'utf8').split('\n'));
const ownerOf = (word: string): number => word.codePointAt(0)! % comm.size;
const add = (counts: Counts, word: string, count: number): Counts => counts.set(word, (counts.get(word) ?? 0) + count);

const outgoing = Array.from({ length: comm.size }, (): Counts => new Map());
for (const line of lines.filter((_, i) => i % comm.size === comm.rank))
  for (const word of line.toLowerCase().match(/\p{L}+/gu) ?? []) add(outgoing[ownerOf(word)], word, 1);

const totals: Counts = new Map();
for (const counts of await comm.allToAllObject(outgoing)) for (const [word, count] of counts) add(totals, word, count);

const topOf = (counts: [string, number][]): [string, number][] =>
  counts.sort(([a, m], [b, n]) => n - m || a.localeCompare(b)).slice(0, 5);
const tops = await comm.gatherObject(topOf([...totals]));
for (const [word, count] of topOf(tops?.flat() ?? [])) console.log(`${word} ${count}`);
await comm.destroy();
