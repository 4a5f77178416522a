// Loading TypeScript would double the start of every rank. So the programs that tests and benchmarks run in other
// processes are compiled first, into build/. That lies in this package, so they can still import it by name.
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

export const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

const done = new Set();

/** Takes a path from the repository's root, and gives the full path of the JavaScript. */
export function compiled(source) {
  const outfile = inRepository(`build/${source.replace(/\.ts$/, '.js')}`);
  if (done.has(outfile)) return outfile;
  const { outputFiles } = buildSync({
    entryPoints: [inRepository(source)],
    outfile,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    write: false,
  });
  // Another test's ranks may be reading the file, so it is replaced in one step.
  const partial = `${outfile}.${process.pid}`;
  mkdirSync(dirname(outfile), { recursive: true });
  writeFileSync(partial, outputFiles[0].contents);
  renameSync(partial, outfile);
  done.add(outfile);
  return outfile;
}
