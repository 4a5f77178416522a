// One rank's way into a job. It dials the root, opens a listener of its own, registers, and gets the roster. Once it has
// reached its neighbours it says so, and waits until all have. A failure at any step is told to the root, and so to all.
import { isIP } from 'node:net';
import { type Address, formatAddress, isLoopback } from '@hccl/settings';
import {
  badSetting,
  Deferred,
  HcclError,
  ignore,
  type Log,
  messageOf,
  ranksHave,
  repeat,
  seconds,
  sleep,
  systemCode,
} from '@hccl/base';
import type { JoinConfig } from '@hccl/device';
import {
  type Connection,
  type ControlConnection,
  dialControl,
  DialError,
  type Hello,
  type IncomingConnection,
  type Intent,
  Listener,
  shortageIn,
} from '@hccl/link';
import { type FatalError, shortageFault } from '../membership/fault.js';
import { Roster } from '../membership/roster.js';
import type { Platform } from '../platform.js';
import { goneDuringInit, initError, PORT_ADVICE, shortageError, thrownFor, TryAgain } from './errors.js';
import { type Growth, type JoinMessage, type JoinMessageOf, joinSchema } from './messages.js';
import type { Root, Roots } from './root.js';

const WARNING_MS = 30_000;
/** For so long, a duplicate of this rank may belong to an earlier job that is about to end. */
const DUPLICATE_MS = 1500;
/** How long the root gets to say who is late. */
const WHO_MS = 700;
const SHORTAGE_CHECK_MS = 250;
/** The pauses between attempts to reach a root that is not there yet. */
const REDIAL = { firstMs: 5, growth: 1.5, maxMs: 200 };
const LOOPBACK = '127.0.0.1';

/** An IPv4 peer of a socket that listens on both families has its address in IPv6 form. */
const plainAddress = (address: string): string => address.replace(/^::ffff:(?=\d+\.)/, '');

/** A survivor's part in a growth. */
export interface Survival {
  growth: Growth;
  /** How long it waits for newcomers. */
  waitMs: number;
}

export interface Registered {
  roster: Roster;
  /** The ranks whose job this one continues. Empty if it is a new job. */
  survivors: number[];
}

export class Joining {
  /** Rejects when the join fails. Every step races against it. */
  private readonly failure = new Deferred<never>();
  private readonly dialling = new AbortController();
  private readonly rootText: string;
  private root: Root | undefined;
  private control: ControlConnection<JoinMessage> | undefined;
  private listener: Listener | undefined;
  /** Set once this rank has the roster. Neighbours that had it sooner wait in `early`. */
  private onIncoming: ((incoming: IncomingConnection) => void) | undefined;
  private readonly early: IncomingConnection[] = [];
  private readonly awaited = new Map<JoinMessage['type'], (message: never) => void>();
  private wasAborted = false;
  private lastDialError = DialError.timeout();
  /** Whether a survivor has waited long enough for newcomers. */
  private isDue = false;
  private hasRegistered = false;
  private readonly intent: Intent;

  constructor(
    private readonly platform: Platform,
    private readonly roots: Roots,
    private readonly config: JoinConfig,
    private readonly log: Log,
    private readonly survival?: Survival,
  ) {
    const { rejoin } = config.settings;
    this.intent = survival ? 'grow' : rejoin === 'auto' ? 'either' : rejoin ? 'rejoin' : 'join';
    this.rootText = formatAddress(config.root);
    // An abort may come before anything waits.
    this.failure.promise.catch(ignore);
  }

  /** Runs `steps`, which calls the three methods below in order, and fails after `limitMs`. */
  async run(limitMs: number, steps: () => Promise<void>): Promise<void> {
    const { clock } = this.platform;
    const timers = [
      this.survival
        ? clock.after(this.survival.waitMs, () => this.onDue())
        : clock.after(WARNING_MS, () => void this.warn()),
      clock.after(limitMs, () => void this.timeOut()),
      // Ranks that this one cannot accept would otherwise be taken for absent.
      repeat(clock, SHORTAGE_CHECK_MS, () => this.checkShortage()),
    ];
    const running = steps();
    try {
      await this.unlessFailed(running);
    } catch (error) {
      if (error instanceof HcclError) this.tellRoot(error);
      this.failure.reject(error);
      this.dialling.abort();
      // A step that was under way may yet open a listener.
      await running.catch(ignore);
      this.release();
      throw error;
    } finally {
      for (const timer of timers) timer.cancel();
      this.control?.close();
    }
  }

  async register(): Promise<Registered> {
    const { rank, size, root, hostsRoot, settings, security, signature } = this.config;
    const { hostname, cores, processId } = this.platform;
    if (size === 1) {
      const address = { host: LOOPBACK, port: await this.listen(LOOPBACK) };
      return { roster: new Roster(processId, rank, [{ address, hostname, cores }]), survivors: [] };
    }
    if (hostsRoot) {
      const opened = await this.roots.open(root, security);
      opened.convene(settings, size, this.intent);
      this.root = opened;
    }
    const control = await this.dialRoot();
    const member = { ...(await this.listenBeside(control.connection)), hostname, cores };
    const rootHost = plainAddress(control.connection.remoteAddress ?? root.host);
    const reply = this.next('roster');
    control.send({ type: 'register', size, facts: signature, member, growth: this.survival?.growth ?? null });
    this.hasRegistered = true;
    if (this.isDue) control.send({ type: 'due' });
    const { session, members, growth } = await reply;
    const entries = members.map(
      (each) =>
        each && {
          address: { host: each.host || rootHost, port: each.port },
          hostname: each.hostname,
          cores: each.cores,
        },
    );
    return { roster: new Roster(session, rank, entries, growth?.servers), survivors: growth?.survivors ?? [] };
  }

  handIncomingTo(onIncoming: (incoming: IncomingConnection) => void): void {
    this.onIncoming = onIncoming;
    for (const incoming of this.early.splice(0)) onIncoming(incoming);
  }

  /** Resolves once this rank and all others have reached their neighbours. */
  async confirmAfter(connecting: Promise<void>): Promise<void> {
    await this.unlessFailed(connecting);
    if (!this.control) return;
    const go = this.next('go');
    this.control.send({ type: 'ready' });
    await go;
  }

  abort(): void {
    const { rank } = this.config;
    this.wasAborted = true;
    this.fail(initError('HCCL_E_REMOTE', `rank ${rank} aborted during init`, [rank]));
  }

  /** Closes the listeners. After a join that went well, they stay until the job ends. */
  release(): void {
    this.listener?.close();
    for (const incoming of this.early.splice(0)) incoming.refuse('wrongJob', 'its init failed');
    this.root?.release(!this.wasAborted);
  }

  private get isNewcomer(): boolean {
    return this.intent === 'rejoin' || this.intent === 'either';
  }

  /** With no root, no newcomer can have come. */
  private onDue(): void {
    this.isDue = true;
    if (this.hasRegistered) this.control!.send({ type: 'due' });
    else if (!this.control && !this.config.hostsRoot)
      this.fail(initError('HCCL_E_TIMEOUT', 'no new rank 0 has come', [0]));
  }

  private async dialRoot(): Promise<ControlConnection<JoinMessage>> {
    const { rank, root, settings, security } = this.config;
    const { clock, processId } = this.platform;
    const { signal } = this.dialling;
    const hello: Hello = {
      purpose: this.intent,
      job: settings.jobId,
      launch: settings.launchId,
      from: rank,
      to: 0,
      epoch: 0,
      process: processId,
    };
    const dial = { address: root, token: security.token, hello };
    let duplicateSince = Infinity;
    for (let pauseMs = REDIAL.firstMs; ; pauseMs = Math.min(REDIAL.growth * pauseMs, REDIAL.maxMs)) {
      try {
        this.control = await dialControl(this.platform, dial, joinSchema, { signal });
        this.control.listen({
          onMessage: (message) => this.onMessage(message),
          onClose: () => (this.isNewcomer ? this.failure.reject(new TryAgain()) : this.fail(goneDuringInit(0))),
        });
        return this.control;
      } catch (error) {
        if (!(error instanceof DialError)) throw error;
        duplicateSince = error.kind === 'duplicateRank' ? Math.min(duplicateSince, clock.now()) : Infinity;
        this.throwIfHopeless(error, clock.now() - duplicateSince);
        if (error.kind === 'noVacancy' && error.message !== this.lastDialError.message)
          this.log('warn', `rank ${rank} waits to rejoin at ${this.rootText}: ${error.message}`);
        this.lastDialError = error;
      }
      await sleep(clock, pauseMs, signal);
      // The meeting that this rank hosts has begun or ended without it, and no other rank can convene the next.
      if (this.root && this.lastDialError.kind === 'noVacancy') {
        this.root.fail(initError('HCCL_E_REMOTE', `the meeting has gone ahead without rank ${rank}`, []));
        throw new TryAgain();
      }
    }
  }

  private throwIfHopeless({ kind, message }: DialError, duplicateMs: number): void {
    const { rank } = this.config;
    const refusal = `the job at ${this.rootText} turned rank ${rank} away: ${message}`;
    if (kind === 'local') throw shortageError(rank, message);
    // Whatever listens there now, the right rank 0 may yet come.
    if (this.survival) return;
    if (kind === 'tls') throw badSetting(`${refusal}. All ranks need the same HCCL_TLS`);
    if (kind === 'token')
      throw badSetting(
        `${refusal}. All ranks need the same HCCL_TOKEN, or else the same user and home folder. If that is another job: ${PORT_ADVICE}`,
      );
    if (kind === 'wrongJob' || duplicateMs > DUPLICATE_MS) throw badSetting(`${refusal}. ${PORT_ADVICE}`);
  }

  /** Listens on the interface by which the root was reached, unless the user picked one. Gives what to register. */
  private async listenBeside(toRoot: Connection): Promise<Address> {
    const { root, ownAddress } = this.config;
    const local = plainAddress(toRoot.localAddress ?? '');
    const chosen = isLoopback(root.host) ? local : ownAddress;
    if (chosen !== undefined) return { host: chosen, port: await this.listen(chosen) };
    // On the root's own machine its name may resolve to loopback, though the others reach it by that name.
    const port = await this.listen(isIP(root.host) ? local : undefined);
    return { host: isLoopback(local) ? '' : local, port };
  }

  private async listen(host: string | undefined): Promise<number> {
    const { ports, root, security, rank } = this.config;
    const allowed = ports?.filter((port) => port !== root.port) ?? [0];
    this.listener = new Listener(this.platform, security.token, (incoming) => {
      if (this.onIncoming) this.onIncoming(incoming);
      else this.early.push(incoming);
    });
    for (let i = 0; i < allowed.length; i++) {
      try {
        // Each rank begins at another port, so that those of one machine seldom collide.
        return await this.listener.listen(host, allowed[(i + rank) % allowed.length]);
      } catch (error) {
        if (systemCode(error) !== 'EADDRINUSE')
          throw badSetting(`rank ${rank} cannot listen: ${shortageIn(error) ?? messageOf(error)}`);
      }
    }
    throw badSetting(
      `rank ${rank} found no free port in HCCL_HOST_SOCKET_PORT_RANGE, which needs one for each rank of a machine`,
    );
  }

  private unlessFailed<T>(step: Promise<T>): Promise<T> {
    return Promise.race([step, this.failure.promise]);
  }

  private next<K extends JoinMessage['type']>(type: K): Promise<JoinMessageOf<K>> {
    return this.unlessFailed(new Promise<JoinMessageOf<K>>((resolve) => this.awaited.set(type, resolve)));
  }

  private onMessage(message: JoinMessage): void {
    if (message.type === 'failed') this.fail(message.error);
    else if (message.type === 'again') this.failure.reject(new TryAgain());
    // The root hangs up after `go`, which must not be taken for its death.
    else if (message.type === 'go') this.control!.close();
    this.awaited.get(message.type)?.(message as never);
  }

  private fail(error: FatalError): void {
    this.failure.reject(thrownFor(error));
  }

  private checkShortage(): void {
    const shortage = this.platform.transport.findShortage();
    if (shortage) this.fail(shortageFault(this.config.rank, shortage));
  }

  private async warn(): Promise<void> {
    const { cause } = await this.whoIsLate();
    this.log('warn', `init has waited ${seconds(WARNING_MS)}: ${cause}`);
  }

  private async timeOut(): Promise<void> {
    const { ranks, cause } = await this.whoIsLate();
    const waited = seconds(this.config.settings.connectTimeoutMs);
    this.fail(initError('HCCL_E_TIMEOUT', `init timed out after ${waited} (HCCL_CONNECT_TIMEOUT): ${cause}`, ranks));
  }

  private async whoIsLate(): Promise<{ ranks: number[]; cause: string }> {
    const { control, rootText } = this;
    if (!control) {
      const { kind, message } = this.lastDialError;
      if (kind === 'noVacancy')
        return { ranks: [this.config.rank], cause: `it could not rejoin at ${rootText}, as ${message}` };
      const cause =
        `nothing answers for the job at ${rootText} (${message}). Either rank 0 has not started there ` +
        '(HCCL_ROOT sets that address), or the job is gone, as when its init failed before this rank came';
      return { ranks: [0], cause };
    }
    const reply = this.next('absent').catch(ignore);
    control.send({ type: 'who' });
    const answer = await Promise.race([reply, sleep(this.platform.clock, WHO_MS)]);
    const ranks = answer ? answer.ranks : [];
    if (ranks.length === 0) return { ranks: [0], cause: `rank 0 at ${rootText} does not answer` };
    const hasRoster = this.onIncoming !== undefined;
    const state = hasRoster
      ? 'not connected to the others (see HCCL_IF_IP and HCCL_SOCKET_IFNAME)'
      : `${this.intent === 'rejoin' ? 'neither called grow nor come' : 'not joined'} at ${rootText} (HCCL_ROOT)`;
    return { ranks, cause: `${ranksHave(ranks)} ${state}` };
  }

  /** So that the others hear the cause, and not only that this rank has left. */
  private tellRoot({ code, diagnostic, message, ranks }: HcclError): void {
    const blamed = ranks.length > 0 ? ranks : [this.config.rank];
    const error = { code, diagnostic: diagnostic ?? null, message, ranks: blamed } as FatalError;
    if (this.root) this.root.fail(error);
    else this.control?.send({ type: 'failed', error });
  }
}
