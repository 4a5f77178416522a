import { seconds } from '@hccl/base';
import { DialError } from '@hccl/link';
import type { Monitor } from '../membership/failure-detector.js';
import { type Fault, remoteFault } from '../membership/fault.js';
import { type CallId, callKey, type Message } from '../membership/messages.js';
import type { Peers } from '../membership/peers.js';
import type { Census } from './census.js';
import type { ActiveCall, EngineView, Stall } from './view.js';

const FIRST_ASK_MS = 200;
const ASK_EVERY_MS = 400;
/** Any number of calls may be waiting, and a peer that is paused must later answer all that it was asked. */
const MOST_ASKING_CALLS = 64;
const FIRST_CENSUS_MS = 700;
const WARNING_MS = 30_000;
/** A link gets this much longer than a rank, so that a frozen rank is not taken for a cut link. */
const LINK_GRACE_MS = 1000;

interface Waiting {
  call: ActiveCall;
  stall: Stall;
  awaited: number[];
}

/** A link that some stalled call waits for. */
interface AwaitedLink {
  rank: number;
  epoch: number;
  bytesRead: number;
  silentMs: number;
  sinceProbeMs: number;
}

/** Watches calls that have stopped moving. Ranks that disagree may never exchange a frame, so someone must ask. */
export class Stalls {
  private links = new Map<string, AwaitedLink>();
  /** The stalled calls, by `callKey`, as of the last tick. */
  private readonly stalled = new Map<string, ActiveCall>();

  constructor(
    private readonly peers: Peers,
    private readonly monitor: Monitor,
    private readonly census: Census,
    private readonly engine: EngineView,
    private readonly raise: (fault: Fault) => void,
  ) {}

  tick(elapsedMs: number): void {
    const waiting: Waiting[] = [];
    this.stalled.clear();
    for (const call of this.engine.active) {
      const { stall, progress } = call;
      if (stall?.progress === progress && !call.paced) {
        stall.ms += elapsedMs;
        this.stalled.set(callKey(call.callId), call);
        waiting.push({ call, stall, awaited: call.awaited() });
      } else {
        const timers = { nextAskMs: FIRST_ASK_MS, nextCensusMs: FIRST_CENSUS_MS, timeoutAtMs: call.timeoutMs };
        call.stall = { progress, ms: 0, ...timers, warned: false, asks: 0 };
      }
    }
    const overdue = waiting.filter(({ stall, awaited }) => stall.ms >= FIRST_ASK_MS && awaited.length > 0);
    if (overdue.some((each) => this.failIfAbandoned(each))) return;
    this.ask(overdue);
    this.checkLinks(overdue, elapsedMs);
    for (const each of waiting) this.inquire(each);
  }

  onAsk(from: number, call: CallId): void {
    const { digest = null, closed } = this.engine.stateOf(call);
    this.peers.send(from, { type: 'status', call, digest, closed });
  }

  onStatus(from: number, { call: id, digest, closed }: Message & { type: 'status' }): void {
    const call = this.stalled.get(callKey(id));
    const differs = digest !== null && digest !== this.engine.stateOf(id).digest;
    if (!call || !(differs || closed) || !this.engine.active.includes(call)) return;
    if (differs) return this.census.begin(call, 'mismatch');
    const message = `rank ${from} destroyed the communicator without making ${call.title}`;
    this.raise(remoteFault([from], message, { comm: id.comm, within: [id.comm] }));
  }

  /** A rank that leaves in good order has first delivered all that it owed, so nothing more will come from it. */
  private failIfAbandoned({ call, awaited }: Waiting): boolean {
    const gone = awaited.find((rank) => this.monitor.gone.has(rank));
    if (gone === undefined) return false;
    const how = this.monitor.gone.get(gone)!;
    const message = `rank ${gone} ${how === 'left' ? 'has left the job' : 'is gone'}, and ${call.title} waits for it`;
    this.raise(remoteFault([gone], message, { gone: how, comm: call.callId.comm }));
    return true;
  }

  private ask(overdue: Waiting[]): void {
    const lateness = ({ stall }: Waiting): number => stall.ms - stall.nextAskMs;
    const due = overdue.filter((each) => lateness(each) >= 0).sort((a, b) => lateness(b) - lateness(a));
    for (const { call, stall, awaited } of due.slice(0, MOST_ASKING_CALLS)) {
      stall.nextAskMs = stall.ms + ASK_EVERY_MS;
      // Chains of the first awaited lead to the cause, so a mesh need not open a connection for every pair at once.
      for (const rank of new Set([awaited[0], awaited[stall.asks++ % awaited.length]])) {
        this.monitor.expect(rank);
        this.peers.send(rank, { type: 'ask', call: call.callId });
      }
    }
  }

  /** A link can be cut while the control connection beside it works. */
  private checkLinks(overdue: Waiting[], elapsedMs: number): void {
    const before = this.links;
    this.links = new Map();
    for (const { call, awaited } of overdue) {
      const fresh = { rank: awaited[0], epoch: call.epoch, bytesRead: -1, silentMs: 0, sinceProbeMs: ASK_EVERY_MS };
      const key = `${fresh.rank} ${fresh.epoch}`;
      this.links.set(key, before.get(key) ?? fresh);
    }
    for (const link of this.links.values()) if ((link.sinceProbeMs += elapsedMs) >= ASK_EVERY_MS) this.probe(link);
  }

  private probe(link: AwaitedLink): void {
    const { monitor } = this;
    const { rank, epoch } = link;
    const { bytesRead, dialling } = this.engine.probeLink(rank, epoch);
    monitor.expect(rank);
    link.silentMs = bytesRead === link.bytesRead && monitor.responsive(rank) ? link.silentMs + link.sinceProbeMs : 0;
    link.bytesRead = bytesRead;
    link.sinceProbeMs = 0;
    if (link.silentMs <= monitor.timeoutMs + LINK_GRACE_MS) return;
    const silence = `no data has crossed it for ${seconds(monitor.timeoutMs)}`;
    monitor.declareCut(rank, dialling ? this.peers.describeDial(rank, DialError.timeout()) : silence, epoch);
  }

  private inquire({ call, stall }: Waiting): void {
    const { census } = this;
    if (stall.ms >= stall.timeoutAtMs) {
      stall.timeoutAtMs = stall.ms + Math.min(Math.max(call.timeoutMs, 500), 2000);
      census.begin(call, 'timeout');
    } else if (stall.ms >= WARNING_MS && !stall.warned) {
      stall.warned = true;
      census.begin(call, 'warning');
    } else if (stall.ms >= stall.nextCensusMs && (call.callId.pair || this.engine.communicators > 1)) {
      stall.nextCensusMs = stall.ms + Math.min(Math.max(600, stall.ms / 4), 10_000);
      census.begin(call, 'deadlock');
    }
  }
}
