import { randomUUID } from 'node:crypto';
import { largest, range } from '@hccl/base';
import { type Caller, Control } from '@hccl/link';
import { disagreement, type FatalError } from '../membership/fault.js';
import { type JoinMessage, joinSchema } from './messages.js';

/** When ranks disagree on how many they are, some that are awaited may not exist. */
const QUIET_MS = 1200;

interface Seat {
  control: Control<JoinMessage>;
  process: string;
  registration?: JoinMessage & { type: 'register' };
  ready: boolean;
}

function dismiss({ control }: Seat, last: JoinMessage): void {
  control.send(last);
  control.close();
}

/** The root's side of one `init`: it gathers the ranks, compares them, and tells each where the others listen. */
export class Meeting {
  phase: 'gathering' | 'connecting' | 'over' = 'gathering';
  readonly seats = new Map<number, Seat>();
  /** Why it ended, if it failed. */
  failure: FatalError | undefined;
  private quiet: NodeJS.Timeout | undefined;

  constructor(
    readonly jobId: string,
    private readonly size: number,
  ) {}

  seat(caller: Caller): void {
    const { from: rank, process } = caller.hello;
    const { ws, socket } = caller.welcome();
    const seat: Seat = { control: new Control(ws, socket, joinSchema), process, ready: false };
    this.seats.set(rank, seat);
    if (this.failure) return dismiss(seat, { type: 'failed', error: this.failure });
    seat.control.listen(
      (message) => this.onMessage(seat, message),
      () => {
        if (!seat.registration) return void this.seats.delete(rank);
        this.fail({
          code: 'HCCL_E_REMOTE',
          diagnostic: 'EI0015',
          message: `rank ${rank} is gone: it was killed or exited during init`,
          ranks: [rank],
        });
      },
    );
  }

  /** Whether it has failed, and some rank has yet to come and hear why. */
  get owesExplanation(): boolean {
    return this.failure !== undefined && range(largest(this.sizes)).some((rank) => !this.seats.has(rank));
  }

  fail(error: FatalError): void {
    if (this.phase !== 'over') this.failure = error;
    this.end({ type: 'failed', error });
  }

  private onMessage(seat: Seat, message: JoinMessage): void {
    if (message.type === 'failed') this.fail(message.error);
    else if (message.type === 'who') seat.control.send({ type: 'absent', ranks: this.absent() });
    else if (message.type === 'register' && this.phase === 'gathering') {
      seat.registration = message;
      this.onRegistered();
    } else if (message.type === 'ready' && this.phase === 'connecting') {
      seat.ready = true;
      if (this.absent().length === 0) this.end({ type: 'go' });
    }
  }

  private get sizes(): number[] {
    return [this.size, ...[...this.seats.values()].flatMap((seat) => seat.registration?.size ?? [])];
  }

  private absent(): number[] {
    const present = (seat: Seat | undefined): unknown =>
      this.phase === 'gathering' ? seat?.registration : seat?.ready;
    return range(largest(this.sizes)).filter((rank) => !present(this.seats.get(rank)));
  }

  private onRegistered(): void {
    clearTimeout(this.quiet);
    if (this.absent().length === 0) this.compare();
    else if (new Set(this.sizes).size > 1) this.quiet = setTimeout(() => this.compare(), QUIET_MS);
  }

  private compare(): void {
    const registered = [...this.seats].flatMap(([rank, { registration }]) =>
      registration ? [[rank, registration.facts] as const] : [],
    );
    const error = disagreement('the job at init', new Map(registered));
    if (error) return this.fail(error);
    if (this.absent().length > 0) return;
    this.phase = 'connecting';
    const members = range(this.size).map((rank) => this.seats.get(rank)!.registration!.member);
    const roster: JoinMessage = { type: 'roster', session: randomUUID(), members };
    for (const { control } of this.seats.values()) control.send(roster);
  }

  private end(last: JoinMessage): void {
    if (this.phase === 'over') return;
    this.phase = 'over';
    clearTimeout(this.quiet);
    for (const seat of this.seats.values()) dismiss(seat, last);
  }
}
