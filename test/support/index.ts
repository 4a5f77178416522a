// Starts real processes for tests: ranks, the `hccl` command, and anything else. None outlives its test.
import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runRanks, startRanks } from 'hccl-node/testing';
import { onTestFinished, vi } from 'vitest';
import { compiled, inRepository } from './compile.js';

export const CLI = inRepository('dist/cli.js');
export const fixture = (name) => compiled(`test/fixtures/${name}.ts`);
export const until = (check) => vi.waitFor(check, { timeout: 30_000 });
export const range = (length) => Array.from({ length }, (_, i) => i);

const RANK = compiled('test/support/rank.ts');
const optionsFor = ({ args, ...options }, body) => ({
  fabric: 'none',
  timeoutMs: 110_000,
  ...options,
  args: { source: String(body), args, kernels: fixture('kernels') },
});

/** Runs `body(comm, args, kit)` in a process for each rank. It is sent as text, so it can use nothing from outside. */
export const onRanks = (options, body) => runRanks(RANK, optionsFor(options, body));

export async function startOnRanks(options, body) {
  const ranks = await startRanks(RANK, optionsFor(options, body));
  onTestFinished(() => ranks.stop());
  return ranks;
}

export const valuesOf = async (ranks) => (await ranks.results).map((result) => result.value ?? result.reason?.message);

/** Starts a program. `done` gives its status and output, and it is killed when the test ends. */
export function start(command, args, { env, ...options } = {}) {
  const child = spawn(command, args.map(String), { ...options, env: { ...process.env, ...env } });
  const result = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (result[name] += text));
  const done = new Promise((resolve, reject) =>
    child.on('error', reject).on('close', (status) => resolve({ ...result, status })),
  );
  onTestFinished(() => child.kill('SIGKILL'));
  return { child, result, done };
}

export const hccl = (args, options) =>
  start(process.execPath, [CLI, ...(Array.isArray(args) ? args : args.split(' '))], options).done;

export async function hcclJson(args, options) {
  const { status, stdout, stderr } = await hccl(`${args} --json`, options);
  if (status !== 0) throw new Error(`hccl ${args} gave ${status}: ${stderr}`);
  return JSON.parse(stdout);
}

/** A rank started by hand. It prints the sum of the ranks, or its error, as JSON. */
export const byHand = (env, ...args) =>
  start(process.execPath, [fixture('sum'), ...args], { env: { HCCL_FABRIC: 'none', ...env } });
export const reportOf = async (rank) =>
  JSON.parse((await rank.done).stdout.trim().split('\n').at(-1) || JSON.stringify((await rank.done).stderr));

/** A port below the ephemeral range and apart from the launcher's. The one above it is held as a lock. */
export async function freePort() {
  const bind = (port) =>
    new Promise((resolve) => {
      const server = createServer().on('error', () => resolve());
      server.listen(port, '127.0.0.1', () => resolve(server));
    });
  for (;;) {
    const port = 12000 + 2 * Math.floor(Math.random() * 3000);
    const [lock, trial] = [await bind(port + 1), await bind(port)];
    onTestFinished(() => lock?.close());
    if (trial) await new Promise((resolve) => trial.close(resolve));
    if (lock && trial) return port;
  }
}

export function scratch(files = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'hccl-test-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  return (name = '') => join(directory, name);
}

export { inRepository };
export { isRunning } from './processes.js';
