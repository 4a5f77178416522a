import { type Log, now } from '@hccl/base';
import { Clocks } from '../membership/clocks.js';
import { Elections } from '../membership/election.js';
import { Monitor } from '../membership/failure-detector.js';
import type { Fault } from '../membership/fault.js';
import { Gossip } from '../membership/gossip.js';
import type { Message, News } from '../membership/messages.js';
import type { Peers } from '../membership/peers.js';
import { Census } from './census.js';
import type { EngineView } from './view.js';
import { Stalls } from './watchdog.js';

const TICK_MS = 100;

/** All that a rank says to others outside of calls. It runs on the device thread, so a busy host never looks dead. */
export class Health {
  readonly clocks: Clocks;
  readonly monitor: Monitor;
  readonly census: Census;
  readonly elections: Elections;
  private readonly gossip: Gossip;
  private readonly stalls: Stalls;
  private ticker: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    readonly peers: Peers,
    private readonly engine: EngineView,
    heartbeatTimeoutMs: number,
    log: Log,
  ) {
    const raise = this.raise.bind(this);
    const owner = { raise, epochsWith: engine.epochsWith.bind(engine), needs: engine.needs.bind(engine) };
    this.clocks = new Clocks(peers);
    this.gossip = new Gossip(peers, this.onNews.bind(this));
    this.monitor = new Monitor(peers, this.gossip, this.clocks, heartbeatTimeoutMs, owner);
    this.census = new Census(peers, this.gossip, this.monitor, engine, log, raise);
    this.stalls = new Stalls(peers, this.monitor, this.census, engine, raise);
    this.elections = new Elections(peers, this.monitor, engine.isClosed.bind(engine));
    peers.events = {
      message: this.onMessage.bind(this),
      beat: (from): void => this.monitor.onBeat(from),
      down: (rank, error): void => this.monitor.onDown(rank, error),
    };
  }

  start(): void {
    const everyMs = Math.max(10, Math.min(TICK_MS, this.monitor.beatMs));
    let last = now();
    const tick = (): void => {
      // After a longer gap this thread was not running, and neither, perhaps, were the others.
      const elapsedMs = Math.min(now() - last, 2 * everyMs);
      last = now();
      if (!this.closed)
        for (const part of [this.monitor, this.census, this.stalls, this.elections]) part.tick(elapsedMs);
    };
    // Sockets are read before immediates run, so a rank that wakes from a pause first hears what it has missed.
    this.ticker = setInterval(() => setImmediate(tick), everyMs);
  }

  raise(fault: Fault, id?: string): void {
    if (!this.closed) this.gossip.publish({ type: 'fault', fault }, id);
  }

  close(): void {
    this.closed = true;
    clearInterval(this.ticker);
    this.peers.close();
  }

  private onMessage(from: number, message: Message): void {
    const { monitor, peers } = this;
    // A rank that was given up on may wake, or a partition heal. What it says then is out of date.
    if (this.closed || monitor.gone.get(from) === 'silent') return;
    monitor.heard(from);
    switch (message.type) {
      case 'ping':
        return peers.send(from, { type: 'pong', sent: message.sent, time: now() });
      case 'pong':
        return this.clocks.onPong(from, message.sent, message.time);
      case 'bye':
        return monitor.markGone(from, 'left');
      case 'dial':
        return this.engine.dial(from, message.epoch);
      case 'ask':
        return this.stalls.onAsk(from, message.call);
      case 'status':
        return this.stalls.onStatus(from, message);
      case 'news':
        return monitor.gone.get(message.origin) === 'silent' ? undefined : this.gossip.relay(from, message);
      case 'answer':
        return this.census.onAnswer(message);
      default:
        return this.elections.onMessage(from, message);
    }
  }

  private onNews(news: News, id: string, origin: number): void {
    if (news.type === 'census') this.census.onCensus(id, news.call, news.purpose, origin);
    else if (news.type === 'alive') this.monitor.heardOf(origin);
    else if (news.type === 'suspect') {
      if (news.rank === this.peers.rank) this.monitor.onSuspected();
    } else {
      const { fault } = news;
      if (fault.gone) for (const rank of fault.ranks) this.monitor.markGone(rank, fault.gone);
      this.engine.onFault(fault);
    }
  }
}
