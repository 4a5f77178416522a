// Cleans up after a launcher that has been killed.
import { type ChildProcess, spawn } from 'node:child_process';
import { type Socket } from 'node:net';

// It keeps the last list that it read. Its input ends when this process does, however that happens.
const SCRIPT = `
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf -- "$1"
`;

/** A small shell that kills a job's process groups and removes its directory, even if this process is killed. */
export class Reaper {
  private readonly shell: ChildProcess;
  private readonly groups = new Set<number>();

  constructor(directory: string) {
    this.shell = spawn('/bin/sh', ['-c', SCRIPT, 'hccl-reaper', directory], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.shell.on('error', () => {}).unref();
    (this.shell.stdin as Socket).on('error', () => {}).unref();
  }

  add(group: number): void {
    this.groups.add(group);
    this.update();
  }

  /** A group that has ended must leave the list, since its id may be used again. */
  remove(group: number): void {
    this.groups.delete(group);
    this.update();
  }

  /** Resolves once the shell has done its work and gone. */
  dismiss(): Promise<void> {
    const { shell } = this;
    if (shell.pid === undefined || shell.exitCode !== null || shell.signalCode !== null) return Promise.resolve();
    shell.ref();
    shell.stdin!.end();
    return new Promise((resolve) => shell.once('exit', () => resolve()));
  }

  private update(): void {
    this.shell.stdin!.write(`${[...this.groups].join(' ')}\n`);
  }
}
