import { isIP } from 'node:net';
import { badSetting, show, systemCode } from '@hccl/base';
import { type Address, formatAddress, MAX_RANKS } from '@hccl/cluster';
import { type Caller, Listener, shortageIn } from '@hccl/link';
import type { FatalError } from '../membership/fault.js';
import { Meeting } from './meeting.js';

export const PORT_ADVICE = 'Give each job a port of its own with HCCL_ROOT (host:port) or HCCL_IF_BASE_PORT';

/** How long the root of an init that failed stays to tell latecomers why, if its process does. */
const LINGER_MS = 120_000;

const roots = new Map<string, Root>();

/** The listener at the root address. It stays for as long as its job, so that a second job is told of the first. */
export class Root {
  private readonly listener: Listener;
  private meeting: Meeting | undefined;
  private users = 0;
  private key = '';
  private lingering: NodeJS.Timeout | undefined;

  private constructor(token: string) {
    this.listener = new Listener(token, (caller) => this.onCaller(caller));
  }

  get port(): number {
    return this.listener.port;
  }

  static isOpenAt(address: Address): boolean {
    return roots.has(formatAddress(address));
  }

  /** This process's root at an address, opened if need be. Port 0 takes a free one. */
  static async at(address: Address, token: string): Promise<Root> {
    const known = roots.get(formatAddress(address));
    if (known?.lingering) known.close();
    else if (known) return known;
    const root = new Root(token);
    try {
      // A name may resolve here to another address than the one at which the others reach it.
      await root.listener.listen(isIP(address.host) ? address.host : undefined, address.port);
    } catch (error) {
      const code = systemCode(error);
      const problem =
        code === 'EADDRINUSE'
          ? `port ${address.port} is in use, perhaps by another job. ${PORT_ADVICE}`
          : code === 'EADDRNOTAVAIL'
            ? 'that is not an address of this machine. HCCL_ROOT sets it'
            : (shortageIn(error) ?? `${code}. HCCL_ROOT sets it`);
      throw Object.assign(badSetting(`rank 0 cannot listen at ${formatAddress(address)}: ${problem}`), {
        diagnostic: 'EI0019',
      });
    }
    root.key = formatAddress({ host: address.host, port: root.port });
    roots.set(root.key, root);
    return root;
  }

  /** Opens a meeting. The caller must `release` the root when its job ends. */
  convene(jobId: string, size: number): void {
    if (this.meeting && this.meeting.phase !== 'over')
      throw badSetting(`another init of this process is under way at ${this.key}`);
    this.users++;
    this.meeting = new Meeting(jobId, size);
  }

  fail(error: FatalError): void {
    this.meeting?.fail(error);
  }

  /** Without `linger`, the port is free at once. */
  release(linger: boolean): void {
    if (--this.users > 0) return;
    if (linger && this.meeting?.owesExplanation) this.lingering = setTimeout(() => this.close(), LINGER_MS);
    else this.close();
  }

  private close(): void {
    clearTimeout(this.lingering);
    roots.delete(this.key);
    this.listener.close();
  }

  private onCaller(caller: Caller): void {
    const { meeting } = this;
    const { purpose, job, from, process } = caller.hello;
    if (purpose !== 'join' || from >= MAX_RANKS) return caller.turnAway('stranger', 'this is the root of another job');
    if (!meeting) return caller.turnAway('later', 'its root has not called init yet');
    if (job !== meeting.jobId)
      return caller.turnAway('stranger', `its JOB_ID is ${show(meeting.jobId)}, and ours is ${show(job)}`);
    const holder = meeting.seats.get(from)?.process;
    if (holder === process) return caller.turnAway('later', 'its root has not called init again yet');
    if (!meeting.failure) {
      if (holder !== undefined) return caller.turnAway('taken', `it has a rank ${from} already`);
      if (meeting.phase !== 'gathering') return caller.turnAway('taken', `it has started, without a rank ${from}`);
    }
    meeting.seat(caller);
    if (this.lingering && !meeting.owesExplanation) this.close();
  }
}
