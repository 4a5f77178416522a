// The process of one rank, as its launcher sees it.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type Environment, type Report, REPORT_MARK } from '@hccl/settings';
import { readLines } from './lines.js';

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A line of a rank's output or, unless it `ends`, a piece of one. */
export type OnLine = (rank: number, stream: 'stdout' | 'stderr', text: string, ends: boolean) => void;

/** How long output may keep coming after an exit. A daemon that the rank left behind may hold its pipes for ever. */
const PIPE_MS = 1000;

/** One rank, in a process group of its own, so that signals reach its children too. */
export class RankProcess {
  readonly child: ChildProcess;
  /** Resolves once it has exited and its output has been read. */
  readonly ended: Promise<Exit>;
  exit: Exit | undefined;
  readonly report: Report = {};
  /** Its HCCL_REJOIN, if it replaces another. */
  rejoin: '1' | 'auto' | undefined;

  constructor(
    readonly rank: number,
    [program, ...args]: string[],
    env: Environment,
    onLine: OnLine,
    ipc: boolean,
  ) {
    const child = (this.child = spawn(program, args, {
      env,
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe', ...(ipc ? (['ipc'] as const) : [])],
      serialization: 'advanced',
    }));
    for (const name of ['stdout', 'stderr'] as const) {
      if (!child[name]) continue;
      readLines(child[name], (text, ends) => {
        const at = name === 'stderr' && ends ? text.indexOf(REPORT_MARK) : -1;
        if (at >= 0) Object.assign(this.report, JSON.parse(text.slice(at + REPORT_MARK.length)));
        if (at !== 0) onLine(rank, name, at < 0 ? text : text.slice(0, at), ends);
      });
    }
    this.ended = new Promise((resolve) => {
      child.on('error', (error) => {
        if (child.pid !== undefined) return;
        onLine(rank, 'stderr', `could not be started: ${error.message}`, true);
        resolve((this.exit = { code: 1, signal: null }));
      });
      child.on('exit', (code, signal) => {
        this.signal('SIGKILL');
        this.exit = { code, signal };
        const closePipes = (): void => [child.stdout, child.stderr].forEach((pipe) => pipe?.destroy());
        // Pipes are read before immediates run, so nothing is lost if this process was held up meanwhile.
        const timer = setTimeout(() => setImmediate(closePipes), PIPE_MS);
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
