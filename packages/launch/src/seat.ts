// One rank of a test's job: its process, those that replace it, and what they have printed.
import { EventEmitter, once } from 'node:events';
import { ignore } from '@hccl/base';
import type { LocalJob } from './local-job.js';
import type { Exit, RankProcess } from './rank-process.js';
import type { FromRank, LinkChange, Outcome, Start, ToRank } from './testing-protocol.js';

export interface Ending {
  exit: Exit;
  /** Undefined if the process died before its function had ended. */
  outcome: Outcome | undefined;
}

export class Seat {
  output = '';
  isPaused = false;
  process!: RankProcess;
  ended!: Promise<Ending>;
  /** Emits `line`, and `changed` with a request's id. */
  private readonly events = new EventEmitter().setMaxListeners(0);
  private start!: Start;
  private lastId = 0;

  constructor(readonly rank: number) {}

  take(process: RankProcess, start: Start): void {
    let outcome: Outcome | undefined;
    this.process = process;
    this.start = start;
    this.isPaused = false;
    this.ended = process.ended.then((exit) => ({ exit, outcome }));
    process.child.on('message', (message: FromRank) => {
      if (message.type === 'changed') this.events.emit(`changed ${message.id}`);
      else outcome = message;
    });
    this.send(start);
  }

  /** The faults were for the first process, and so was the debugger. */
  replace(job: LocalJob): void {
    this.take(job.replace(this.process), { ...this.start, traps: [] });
  }

  print(text: string): void {
    this.output += text;
    this.events.emit('line');
  }

  async nextLine(): Promise<void> {
    await once(this.events, 'line');
  }

  async change(change: LinkChange): Promise<void> {
    const id = ++this.lastId;
    this.send({ ...change, id });
    await Promise.race([once(this.events, `changed ${id}`), this.ended]);
  }

  /** A rank that has died is reported by its exit. */
  private send(message: ToRank): void {
    this.process.child.send(message, ignore);
  }
}
