import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { obtain } from '@hccl/base';
import { type Address, formatAddress } from '@hccl/cluster';
import { type Caller, Control, dialControl, DialError, type Hello } from '@hccl/link';
import { type Message, messageSchema } from './messages.js';

export interface PeerEvents {
  message(from: number, message: Message): void;
  beat(from: number): void;
  /** With no error, a connection closed; with one, a dial failed. */
  down(rank: number, error?: DialError): void;
}

interface Peer {
  /** Two if both ends dialled at once. Messages go on the first, so that they stay in order. */
  controls: Control<Message>[];
  unsent: Message[];
  dialling: Promise<void> | undefined;
}

const DIAL_ATTEMPTS = 4;
const MOST_UNSENT = 1024;

/** The control connections of one rank, dialled on first use. */
export class Peers {
  events!: PeerEvents;
  /** Ranks to which nothing goes, as if the cable were cut. For tests of users' programs. */
  readonly muted = new Set<number>();
  private readonly peers = new Map<number, Peer>();
  private readonly closing = new AbortController();

  constructor(
    readonly rank: number,
    readonly addresses: readonly Address[],
    readonly token: string,
    private readonly session: string,
  ) {
    // Every dial under way listens to it.
    setMaxListeners(0, this.closing.signal);
  }

  get connected(): number[] {
    return [...this.peers].filter(([, peer]) => peer.controls.length > 0).map(([rank]) => rank);
  }

  hello(purpose: Hello['purpose'], to: number, epoch: number = 0): Hello {
    return { purpose, job: this.session, from: this.rank, to, epoch, process: '' };
  }

  /** Whether a caller is of this job and means this rank. Another job's may have found a port that was reused. */
  knows({ job, from, to }: Hello): boolean {
    return job === this.session && to === this.rank && from < this.addresses.length;
  }

  /** For messages about a rank that cannot be reached. */
  describeDial(rank: number, error: Error): string {
    return (
      `rank ${this.rank} cannot connect to rank ${rank} at ${formatAddress(this.addresses[rank])} (${error.message}). ` +
      'HCCL_IF_IP or HCCL_SOCKET_IFNAME on that rank changes the address, and HCCL_HOST_SOCKET_PORT_RANGE the port'
    );
  }

  send(rank: number, message: Message): void {
    if (this.muted.has(rank) || this.closing.signal.aborted) return;
    if (rank === this.rank) return void setImmediate(() => this.events.message(rank, message));
    const peer = this.peer(rank);
    if (peer.controls.length > 0) return peer.controls[0].send(message);
    if (peer.unsent.length < MOST_UNSENT) peer.unsent.push(message);
    if (!peer.dialling)
      this.connect(rank).catch((error: DialError) => this.closing.signal.aborted || this.events.down(rank, error));
  }

  /** Does nothing without an open connection. */
  beat(rank: number): void {
    if (!this.muted.has(rank)) this.peer(rank).controls[0]?.beat();
  }

  connect(rank: number): Promise<void> {
    const peer = this.peer(rank);
    if (peer.controls.length > 0) return Promise.resolve();
    return (peer.dialling ??= this.dial(rank, 'control')
      .then((control) => this.adopt(rank, control))
      .finally(() => {
        peer.dialling = undefined;
        peer.unsent.length = 0;
      }));
  }

  /** Resolves if the rank answers at all. */
  async probe(rank: number, timeoutMs: number): Promise<void> {
    (await this.dial(rank, 'probe', timeoutMs)).close();
  }

  accept(caller: Caller): void {
    const { ws, socket } = caller.welcome();
    const control = new Control(ws, socket, messageSchema);
    if (caller.hello.purpose === 'probe') control.close();
    else this.adopt(caller.hello.from, control);
  }

  /** Says goodbye, so that the close is not taken for a death. */
  close(): void {
    this.closing.abort();
    for (const [rank, { controls }] of this.peers) {
      for (const control of controls.splice(0)) {
        if (!this.muted.has(rank)) control.send({ type: 'bye' });
        control.close();
      }
    }
  }

  private peer(rank: number): Peer {
    return obtain(this.peers, rank, () => ({ controls: [], unsent: [], dialling: undefined }));
  }

  private async dial(rank: number, purpose: Hello['purpose'], timeoutMs?: number): Promise<Control<Message>> {
    const options = { signal: this.closing.signal, timeoutMs };
    for (let attempt = 1; ; attempt++) {
      try {
        return await dialControl(this.addresses[rank], this.token, this.hello(purpose, rank), messageSchema, options);
      } catch (error) {
        const again =
          error instanceof DialError && (error.kind === 'dropped' || (error.timedOut && purpose !== 'probe'));
        if (attempt === DIAL_ATTEMPTS || !again || this.closing.signal.aborted) throw error;
        await sleep(20 * attempt);
      }
    }
  }

  private adopt(rank: number, control: Control<Message>): void {
    if (this.closing.signal.aborted) {
      control.send({ type: 'bye' });
      return control.close();
    }
    const { controls, unsent } = this.peer(rank);
    controls.push(control);
    for (const message of unsent.splice(0)) controls[0].send(message);
    control.listen(
      (message) => this.events.message(rank, message),
      () => {
        controls.splice(controls.indexOf(control), 1);
        this.events.down(rank);
      },
      () => this.events.beat(rank),
    );
  }
}
