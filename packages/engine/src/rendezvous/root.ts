// The listener at the root address, where ranks meet. It stays for as long as its job, so that a second job that was given
// the same address is told of the first, and a process that would rejoin is told why it must wait.
import { isIP } from 'node:net';
import { type Address, formatAddress, type Security } from '@hccl/settings';
import { badSetting, HcclError, show, systemCode, type Timer } from '@hccl/base';
import { MAX_RANKS } from '@hccl/cluster';
import {
  type IncomingConnection,
  type Intent,
  isIntent,
  Listener,
  type Networking,
  securedBy,
  shortageIn,
} from '@hccl/link';
import type { FatalError } from '../membership/fault.js';
import { PORT_ADVICE } from './errors.js';
import { type JobName, Meeting } from './meeting.js';

/** How long the root of an init that failed stays to tell latecomers why, if its process does. */
const LINGER_MS = 120_000;

function listenError(address: Address, error: unknown): HcclError {
  const problems: Record<string, string> = {
    EADDRINUSE: `port ${address.port} is in use, perhaps by another job. ${PORT_ADVICE}`,
    EADDRNOTAVAIL: 'that is not an address of this machine. HCCL_ROOT sets it',
  };
  const code = String(systemCode(error));
  const problem = problems[code] ?? shortageIn(error) ?? `${code}. HCCL_ROOT sets it`;
  const message = `rank 0 cannot listen at ${formatAddress(address)}: ${problem}`;
  return new HcclError('HCCL_E_PARA', message, { diagnostic: 'EI0019' });
}

export class Root {
  isClosed = false;
  private readonly listener: Listener;
  private meeting: Meeting | undefined;
  /** How many jobs of this process began here, and have not ended. */
  private users = 0;
  private lingering: Timer | undefined;

  constructor(
    private readonly networking: Networking,
    public address: Address,
    token: string,
  ) {
    this.listener = new Listener(networking, token, (incoming) => this.onIncoming(incoming));
  }

  get isLingering(): boolean {
    return this.lingering !== undefined;
  }

  /** Port 0 takes a free one, which `address` then holds. */
  async listen(): Promise<void> {
    const { host, port } = this.address;
    try {
      // A name may resolve here to another address than the one at which the others reach it.
      this.address = { host, port: await this.listener.listen(isIP(host) ? host : undefined, port) };
    } catch (error) {
      throw listenError(this.address, error);
    }
  }

  /** Opens a meeting. The caller must `release` the root when its job ends. */
  convene(name: JobName, size: number, intent: Intent): void {
    if (this.meeting && this.meeting.phase !== 'over')
      throw badSetting(`another init of this process is under way at ${formatAddress(this.address)}`);
    this.users++;
    this.meeting = new Meeting(this.networking.clock, name, size, intent);
  }

  fail(error: FatalError): void {
    this.meeting?.fail(error);
  }

  /** Without `mayLinger`, the port is free at once. */
  release(mayLinger: boolean): void {
    if (--this.users > 0) return;
    if (mayLinger && this.meeting?.owesExplanation)
      this.lingering = this.networking.clock.after(LINGER_MS, () => this.close());
    else this.close();
  }

  close(): void {
    this.isClosed = true;
    this.lingering?.cancel();
    this.listener.close();
  }

  private onIncoming(incoming: IncomingConnection): void {
    const { meeting } = this;
    const { purpose, job, launch = '', from, process } = incoming.hello;
    if (!isIntent(purpose) || from >= MAX_RANKS) return incoming.refuse('wrongJob', 'this is the root of another job');
    if (!meeting) return incoming.refuse('retry', 'its root has not called init yet');
    const { jobId, launchId } = meeting.name;
    if (job !== jobId) return incoming.refuse('wrongJob', `its JOB_ID is ${show(jobId)}, and ours is ${show(job)}`);
    // A rank that replaces a lost one cannot come from the launch that started the job.
    if (purpose === 'join' && launch !== launchId)
      return incoming.refuse(
        'wrongJob',
        `it is another job, launched as ${show(launchId)}, and ours was as ${show(launch)}`,
      );
    const refusal = meeting.refusalFor(purpose, from, process);
    if (refusal) return incoming.refuse(...refusal);
    meeting.admit(incoming, purpose);
    if (this.isLingering && !meeting.owesExplanation) this.close();
  }
}

/** The roots of one process. */
export class Roots {
  private roots: Root[] = [];

  constructor(private readonly networking: Networking) {}

  has(address: Address): boolean {
    return this.find(address) !== undefined;
  }

  /** The root at an address, which is opened if need be. */
  async open(address: Address, security: Security): Promise<Root> {
    const known = this.find(address);
    if (known && !known.isLingering) return known;
    known?.close();
    const root = new Root(securedBy(this.networking, security), address, security.token);
    await root.listen();
    this.roots.push(root);
    return root;
  }

  private find(address: Address): Root | undefined {
    this.roots = this.roots.filter((root) => !root.isClosed);
    return this.roots.find((root) => formatAddress(root.address) === formatAddress(address));
  }
}
