import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { type Environment, type ErrorRecord, REPORT_MARK } from '@hccl/cluster';

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export type OnLine = (rank: number, stream: 'stdout' | 'stderr', line: string) => void;

/** A line without an end is passed on at this length, so that a rank cannot fill the launcher's memory. */
const LONGEST_LINE = 16 * 2 ** 20;
/** How long output may keep coming after an exit. A daemon that the rank left behind may hold its pipes for ever. */
const PIPE_MS = 1000;

function readLines(stream: Readable, onLine: (line: string) => void): void {
  let rest = '';
  stream.setEncoding('utf8').on('data', (text: string) => {
    const lines = text.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.at(-1)!.length < LONGEST_LINE ? lines.pop()! : '';
    lines.forEach((line) => onLine(line));
  });
  stream.on('close', () => rest !== '' && onLine(rest));
}

/** One rank, in a process group of its own, so that signals reach its children too. */
export class RankProcess {
  readonly child: ChildProcess;
  /** Resolves once it has exited and its output has been read. */
  readonly ended: Promise<Exit>;
  exit: Exit | undefined;
  /** The error that it died of, if that was one for the whole job. */
  report: ErrorRecord | undefined;

  constructor(
    readonly rank: number,
    args: string[],
    env: Environment,
    onLine: OnLine,
    ipc: boolean,
  ) {
    const child = (this.child = spawn(process.execPath, args, {
      env,
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe', ...(ipc ? (['ipc'] as const) : [])],
      serialization: 'advanced',
    }));
    for (const name of ['stdout', 'stderr'] as const) {
      if (!child[name]) continue;
      readLines(child[name], (line) => {
        const at = name === 'stderr' ? line.indexOf(REPORT_MARK) : -1;
        if (at >= 0) this.report = JSON.parse(line.slice(at + REPORT_MARK.length));
        if (at !== 0) onLine(rank, name, at < 0 ? line : line.slice(0, at));
      });
    }
    this.ended = new Promise((resolve) => {
      child.on('error', (error) => {
        if (child.pid !== undefined) return;
        onLine(rank, 'stderr', `could not be started: ${error.message}`);
        resolve((this.exit = { code: 1, signal: null }));
      });
      child.on('exit', (code, signal) => {
        this.signal('SIGKILL');
        this.exit = { code, signal };
        const timer = setTimeout(() => [child.stdout, child.stderr].forEach((pipe) => pipe?.destroy()), PIPE_MS);
        child.on('close', () => {
          clearTimeout(timer);
          resolve(this.exit!);
        });
      });
    });
  }

  async started(): Promise<void> {
    await once(this.child, 'spawn').catch(() => {});
  }

  signal(signal: NodeJS.Signals): void {
    if (this.exit || this.child.pid === undefined) return;
    try {
      process.kill(-this.child.pid, signal);
    } catch {
      // The group has just emptied.
    }
  }
}
