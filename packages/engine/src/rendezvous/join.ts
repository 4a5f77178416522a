import { randomUUID } from 'node:crypto';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  badSetting,
  HcclError,
  type HcclErrorCode,
  type Log,
  LONGEST_TIMER_MS,
  messageOf,
  nameRanks,
  now,
  seconds,
  systemCode,
} from '@hccl/base';
import { type Address, formatAddress, isLoopback } from '@hccl/cluster';
import { type Caller, type Control, dialControl, DialError, findShortage, Listener, shortageIn } from '@hccl/link';
import { type FatalError, shortageFault } from '../membership/fault.js';
import type { JoinConfig } from '../spec.js';
import { type JoinMessage, joinSchema } from './messages.js';
import { PORT_ADVICE, Root } from './root.js';

const PROCESS = randomUUID();
const WARNING_MS = 30_000;
/** How long a place that is taken may be an earlier job that is about to end. */
const TAKEN_MS = 1500;
const WHO_MS = 700;
const SHORTAGE_CHECK_MS = 250;

export interface Roster {
  session: string;
  addresses: Address[];
  hostnames: string[];
}

/** What a rank makes of the roster. It owns the listener from then on. */
export interface Joined {
  onCaller(caller: Caller): void;
  connectNeighbours(): Promise<void>;
  /** `release` closes the listeners. */
  start(release: () => void): void;
  close(): void;
}

const fatal = (
  code: HcclErrorCode,
  message: string,
  ranks: number[],
  diagnostic: string | null = 'EI0015',
): HcclError => new HcclError(code, message, { ranks, fatal: true, diagnostic: diagnostic ?? undefined });

export function shortageError(rank: number, shortage: string): HcclError {
  const { code, message, ranks, diagnostic } = shortageFault(rank, shortage);
  return fatal(code, message, ranks, diagnostic);
}

const plainAddress = (address: string): string => address.replace(/^::ffff:(?=\d+\.)/, '');

/** One rank's way into a job. */
export class Joining {
  private readonly ended = new AbortController();
  private readonly failure: Promise<never>;
  private reject!: (error: unknown) => void;
  private control: Control<JoinMessage> | undefined;
  private root: Root | undefined;
  private listener: Listener | undefined;
  private joined: Joined | undefined;
  /** Neighbours who have the roster before this rank does. */
  private readonly early: Caller[] = [];
  private readonly awaited = new Map<JoinMessage['type'], (message: never) => void>();
  private aborted = false;
  private lastProblem = 'no answer';
  private readonly where: string;

  constructor(
    private readonly config: JoinConfig,
    private readonly log: Log,
  ) {
    this.where = formatAddress(config.root);
    this.failure = new Promise((_, reject) => (this.reject = reject));
    // An abort may come before `run` listens.
    this.failure.catch(() => {});
  }

  abort(): void {
    const { rank } = this.config;
    this.aborted = true;
    this.reject(fatal('HCCL_E_REMOTE', `rank ${rank} aborted during init`, [rank]));
  }

  async run<T extends Joined>(settle: (roster: Roster) => T): Promise<T> {
    const { connectTimeoutMs } = this.config.settings;
    const timers = [
      setTimeout(
        async () => this.log('warn', `init has waited ${seconds(WARNING_MS)}: ${(await this.whoIsLate()).cause}`),
        WARNING_MS,
      ),
      setTimeout(() => void this.timeOut(), Math.min(connectTimeoutMs, LONGEST_TIMER_MS)),
      // Ranks that this one cannot accept would otherwise be taken for absent.
      setInterval(() => this.failFor(findShortage()), SHORTAGE_CHECK_MS),
    ];
    const steps = this.steps(settle);
    try {
      const joined = await Promise.race([steps, this.failure]);
      joined.start(() => this.release());
      return joined;
    } catch (error) {
      if (error instanceof HcclError) this.tellRoot(error);
      this.reject(error);
      this.ended.abort();
      this.joined?.close();
      // A step that was under way may yet open a listener.
      await steps.catch(() => {});
      this.release();
      throw error;
    } finally {
      timers.forEach(clearTimeout);
      this.control?.close();
    }
  }

  private async steps<T extends Joined>(settle: (roster: Roster) => T): Promise<T> {
    const { size, root, hostsRoot, settings, facts } = this.config;
    if (size === 1) {
      const address = { host: '127.0.0.1', port: await this.listen('127.0.0.1') };
      return (this.joined = settle({ session: PROCESS, addresses: [address], hostnames: [hostname()] }));
    }
    if (hostsRoot) {
      const opened = await Root.at(root, settings.token);
      opened.convene(settings.jobId, size);
      this.root = opened;
    }
    const control = await this.dialRoot();
    const [local, remote] = [control.socket.localAddress ?? '', control.socket.remoteAddress ?? root.host].map(
      plainAddress,
    );
    const own = isLoopback(root.host) ? local : this.config.ownAddress;
    const port = await this.listen(own ?? (isIP(root.host) ? local : undefined));
    const rostered = this.next('roster');
    control.send({
      type: 'register',
      size,
      facts,
      member: { host: own ?? (isLoopback(local) ? '' : local), port, hostname: hostname() },
    });
    const { session, members } = await rostered;
    const addresses = members.map((member) => ({ host: member.host || remote, port: member.port }));
    const joined = (this.joined = settle({ session, addresses, hostnames: members.map((member) => member.hostname) }));
    for (const caller of this.early.splice(0)) joined.onCaller(caller);
    await Promise.race([joined.connectNeighbours(), this.failure]);
    const go = this.next('go');
    control.send({ type: 'ready' });
    await go;
    return joined;
  }

  private async dialRoot(): Promise<Control<JoinMessage>> {
    const { rank, root, settings } = this.config;
    const hello = { purpose: 'join' as const, job: settings.jobId, from: rank, to: 0, epoch: 0, process: PROCESS };
    const { signal } = this.ended;
    for (let pauseMs = 5, takenSince = Infinity; ; pauseMs = Math.min(1.5 * pauseMs, 200)) {
      try {
        this.control = await dialControl(root, settings.token, hello, joinSchema, { signal });
        this.control.listen(this.onMessage.bind(this), () =>
          this.reject(fatal('HCCL_E_REMOTE', 'rank 0 is gone: it was killed or exited during init', [0])),
        );
        return this.control;
      } catch (error) {
        if (!(error instanceof DialError)) throw error;
        const refusal = `the job at ${this.where} turned rank ${rank} away: ${error.message}`;
        takenSince = error.kind === 'taken' ? Math.min(takenSince, now()) : Infinity;
        if (error.kind === 'local') throw shortageError(rank, error.message);
        if (error.kind === 'token')
          throw badSetting(`${refusal}. All ranks need the same HCCL_TOKEN. If that is another job: ${PORT_ADVICE}`);
        if (error.kind === 'stranger' || now() - takenSince > TAKEN_MS) throw badSetting(`${refusal}. ${PORT_ADVICE}`);
        this.lastProblem = error.message;
      }
      await sleep(pauseMs, undefined, { signal });
    }
  }

  private async listen(host: string | undefined): Promise<number> {
    const { ports, root, settings, rank } = this.config;
    const listener = new Listener(settings.token, (caller) =>
      this.joined ? this.joined.onCaller(caller) : this.early.push(caller),
    );
    const allowed = ports?.filter((port) => port !== root.port) ?? [0];
    this.listener = listener;
    for (let i = 0; i < allowed.length; i++) {
      try {
        await listener.listen(host, allowed[(i + rank) % allowed.length]);
        return listener.port;
      } catch (error) {
        if (systemCode(error) !== 'EADDRINUSE')
          throw badSetting(`rank ${rank} cannot listen: ${shortageIn(error) ?? messageOf(error)}`);
      }
    }
    throw badSetting(
      `rank ${rank} found no free port in HCCL_HOST_SOCKET_PORT_RANGE, which needs one for each rank of a machine`,
    );
  }

  private next<K extends JoinMessage['type']>(type: K): Promise<JoinMessage & { type: K }> {
    return Promise.race([
      new Promise<JoinMessage & { type: K }>((resolve) => this.awaited.set(type, resolve)),
      this.failure,
    ]);
  }

  private onMessage(message: JoinMessage): void {
    if (message.type === 'failed')
      this.reject(fatal(message.error.code, message.error.message, message.error.ranks, message.error.diagnostic));
    // The root hangs up after `go`.
    else if (message.type === 'go') this.control!.close();
    this.awaited.get(message.type)?.(message as never);
  }

  private failFor(shortage: string | undefined): void {
    if (shortage) this.reject(shortageError(this.config.rank, shortage));
  }

  private async whoIsLate(): Promise<{ ranks: number[]; cause: string }> {
    if (!this.control) {
      return {
        ranks: [0],
        cause:
          `nothing answers for the job at ${this.where} (${this.lastProblem}). Either rank 0 has not started there ` +
          '(HCCL_ROOT sets that address), or the job is gone, as when its init failed before this rank came',
      };
    }
    const answer = this.next('absent').catch(() => undefined);
    this.control.send({ type: 'who' });
    const ranks = (await Promise.race([answer, sleep(WHO_MS)]))?.ranks;
    if (!ranks?.length) return { ranks: [0], cause: `rank 0 at ${this.where} does not answer` };
    const state = this.joined
      ? 'not connected to the others (see HCCL_IF_IP and HCCL_SOCKET_IFNAME)'
      : `not joined at ${this.where} (HCCL_ROOT)`;
    return { ranks, cause: `${nameRanks(ranks)} ${ranks.length > 1 ? 'have' : 'has'} ${state}` };
  }

  private async timeOut(): Promise<void> {
    const { ranks, cause } = await this.whoIsLate();
    const waited = seconds(this.config.settings.connectTimeoutMs);
    this.reject(fatal('HCCL_E_TIMEOUT', `init timed out after ${waited} (HCCL_CONNECT_TIMEOUT): ${cause}`, ranks));
  }

  /** So that the others hear the cause, and not only that this rank has left. */
  private tellRoot({ code, diagnostic, message, ranks }: HcclError): void {
    const error = {
      code,
      diagnostic: diagnostic ?? null,
      message,
      ranks: ranks.length > 0 ? ranks : [this.config.rank],
    } as FatalError;
    if (this.root) this.root.fail(error);
    else this.control?.send({ type: 'failed', error });
  }

  private release(): void {
    this.listener?.close();
    for (const caller of this.early.splice(0)) caller.turnAway('stranger', 'its init failed');
    this.root?.release(!this.aborted);
  }
}
