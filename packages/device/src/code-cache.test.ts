import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { runCached } from './code-cache.js';

const { sourceMapsEnabled } = process;
let directory, folder, bundle;

const cacheFile = () => join(folder, readdirSync(folder)[0]);
const writeBundle = (word) => writeFileSync(bundle, `globalThis.cachedWord = (() => '${word}')();`);

/** Gives what the bundle said, and whether it had to be compiled. */
function run() {
  globalThis.cachedWord = undefined;
  const save = runCached(bundle);
  save?.();
  return [globalThis.cachedWord, save !== undefined];
}

beforeEach(() => {
  // V8 would otherwise remember the source, and never look at the code that it is given.
  setFlagsFromString('--no-compilation-cache');
  process.setSourceMapsEnabled(false);
  directory = mkdtempSync(join(tmpdir(), 'code-cache-'));
  folder = join(directory, `hccl-node-${process.geteuid()}.cache`);
  bundle = join(directory, 'bundle.cjs');
  vi.stubEnv('TMPDIR', directory).stubEnv('NODE_V8_COVERAGE', '').stubEnv('NODE_DISABLE_COMPILE_CACHE', '');
  writeBundle('old');
});

afterEach(() => {
  setFlagsFromString('--compilation-cache');
  process.setSourceMapsEnabled(sourceMapsEnabled);
  vi.unstubAllEnvs();
  rmSync(directory, { recursive: true });
});

test('code is used again until the bundle changes, even to one of the same length', () => {
  expect([run(), run()]).toEqual([
    ['old', true],
    ['old', false],
  ]);
  writeBundle('new');
  expect([run(), run()]).toEqual([
    ['new', true],
    ['new', false],
  ]);
  expect(readdirSync(folder)).toHaveLength(1);
});

test.each([
  ['is cut short', (file) => truncateSync(file, statSync(file).size - 16)],
  ['is damaged', (file) => writeFileSync(file, readFileSync(file).fill(0, statSync(file).size - 200))],
  ['others can write to', (file) => chmodSync(file, 0o666)],
])('a file that %s is replaced', (_, spoil) => {
  run();
  spoil(cacheFile());
  expect([run(), run()]).toEqual([
    ['old', true],
    ['old', false],
  ]);
});

test.each([
  ['others can write to the folder', () => (mkdirSync(folder), chmodSync(folder, 0o777))],
  ['the folder is a link', () => symlinkSync(mkdtempSync(join(directory, 'elsewhere-')), folder)],
  ['the folder cannot be made', () => (mkdirSync(folder), vi.stubEnv('TMPDIR', bundle))],
  ['the cache is turned off', () => (mkdirSync(folder, 0o700), vi.stubEnv('NODE_DISABLE_COMPILE_CACHE', '1'))],
])('if %s, the bundle runs and nothing is saved', (_, prepare) => {
  prepare();
  expect([run(), readdirSync(folder)]).toEqual([['old', false], []]);
});
