// The root's side of one `init`. It gathers the ranks, compares their signatures, and sends each the roster. Once all have
// reached their neighbours, it lets them go.
import { randomUUID } from 'node:crypto';
import { type Clock, largest, range, type Timer } from '@hccl/base';
import { ControlConnection, type IncomingConnection } from '@hccl/link';
import type { Signature } from '../contract/services.js';
import { disagreement } from '../membership/disagreement.js';
import type { FatalError } from '../membership/fault.js';
import { goneDuringInit } from './errors.js';
import { type JoinMessage, type JoinMessageOf, joinSchema } from './messages.js';

/** When ranks disagree on how many they are, some that are awaited may not exist. So a lull this long ends the wait. */
const LULL_MS = 1200;

interface Attendee {
  control: ControlConnection<JoinMessage>;
  process: string;
  registration?: JoinMessageOf<'register'>;
  isReady: boolean;
}

function dismiss({ control }: Attendee, last: JoinMessage): void {
  control.send(last);
  control.close();
}

export class Meeting {
  phase: 'gathering' | 'connecting' | 'over' = 'gathering';
  /** By rank. */
  readonly attendees = new Map<number, Attendee>();
  /** Why it ended, if it failed. */
  failure: FatalError | undefined;
  private lull: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    readonly jobId: string,
    private readonly size: number,
  ) {}

  /** Whether it has failed, and some rank has yet to come and hear why. */
  get owesExplanation(): boolean {
    return this.failure !== undefined && this.expected.some((rank) => !this.attendees.has(rank));
  }

  admit(incoming: IncomingConnection): void {
    const { from: rank, process } = incoming.hello;
    const control = new ControlConnection(this.clock, incoming.accept(), joinSchema);
    const attendee: Attendee = { control, process, isReady: false };
    this.attendees.set(rank, attendee);
    if (this.failure) return dismiss(attendee, { type: 'failed', error: this.failure });
    control.listen({
      onMessage: (message) => this.onMessage(attendee, message),
      onClose: () => {
        if (attendee.registration) this.fail(goneDuringInit(rank));
        else this.attendees.delete(rank);
      },
    });
  }

  fail(error: FatalError): void {
    if (this.phase !== 'over') this.failure = error;
    this.end({ type: 'failed', error });
  }

  /** The sizes that the root and the ranks believe the job to have. */
  private get sizes(): number[] {
    return [this.size, ...[...this.attendees.values()].flatMap(({ registration }) => registration?.size ?? [])];
  }

  private get expected(): number[] {
    return range(largest(this.sizes));
  }

  /** The ranks that the current phase still waits for. */
  private get late(): number[] {
    return this.expected.filter((rank) => {
      const attendee = this.attendees.get(rank);
      return this.phase === 'gathering' ? !attendee?.registration : !attendee?.isReady;
    });
  }

  private onMessage(attendee: Attendee, message: JoinMessage): void {
    if (message.type === 'failed') this.fail(message.error);
    else if (message.type === 'who') attendee.control.send({ type: 'absent', ranks: this.late });
    else if (message.type === 'register' && this.phase === 'gathering') {
      attendee.registration = message;
      this.onRegistered();
    } else if (message.type === 'ready' && this.phase === 'connecting') {
      attendee.isReady = true;
      if (this.late.length === 0) this.end({ type: 'go' });
    }
  }

  private onRegistered(): void {
    this.lull?.cancel();
    if (this.late.length === 0) this.compare();
    else if (new Set(this.sizes).size > 1) this.lull = this.clock.after(LULL_MS, () => this.compare());
  }

  private compare(): void {
    const signatures = new Map<number, Signature>();
    for (const [rank, { registration }] of this.attendees) if (registration) signatures.set(rank, registration.facts);
    const error = disagreement('the job at init', signatures);
    if (error) return this.fail(error);
    if (this.late.length > 0) return;
    this.phase = 'connecting';
    const members = range(this.size).map((rank) => this.attendees.get(rank)!.registration!.member);
    const roster: JoinMessage = { type: 'roster', session: randomUUID(), members };
    for (const { control } of this.attendees.values()) control.send(roster);
  }

  private end(last: JoinMessage): void {
    if (this.phase === 'over') return;
    this.phase = 'over';
    this.lull?.cancel();
    for (const attendee of this.attendees.values()) dismiss(attendee, last);
  }
}
