import { obtain, seconds } from '@hccl/cluster';
import type { Census } from './census.js';
import { type Fault, remoteFault } from './fault.js';
import { type CallId, callKey, type Message } from './messages.js';
import type { Monitor } from './monitor.js';
import type { Peers } from './peers.js';
import type { ActiveCall, EngineView, Stall } from './view.js';

const FIRST_ASK_MS = 200;
const ASK_EVERY_MS = 400;
const FIRST_CENSUS_MS = 700;
const WARNING_MS = 30_000;

/** Watches calls that have stopped moving. Ranks that disagree may never exchange a frame, so someone must ask. */
export class Stalls {
  constructor(
    private readonly peers: Peers,
    private readonly monitor: Monitor,
    private readonly census: Census,
    private readonly engine: EngineView,
    private readonly raise: (fault: Fault) => void,
  ) {}

  tick(elapsedMs: number): void {
    for (const call of this.engine.active) {
      const { stall, progress } = call;
      if (stall?.progress === progress && !call.paced) this.check(call, stall, elapsedMs);
      else {
        const timers = { nextAskMs: FIRST_ASK_MS, nextCensusMs: FIRST_CENSUS_MS, timeoutAtMs: call.timeoutMs };
        call.stall = { progress, ms: 0, ...timers, warned: false, asks: 0, links: new Map() };
      }
    }
  }

  onAsk(from: number, call: CallId): void {
    const { digest = null, closed } = this.engine.stateOf(call);
    this.peers.send(from, { type: 'status', call, digest, closed });
  }

  onStatus(from: number, { call: id, digest, closed }: Message & { type: 'status' }): void {
    const call = this.engine.active.find((each) => callKey(each.callId) === callKey(id));
    if (!call) return;
    if (digest !== null && digest !== this.engine.stateOf(id).digest) this.census.begin(call, 'mismatch');
    else if (closed) {
      const message = `rank ${from} destroyed the communicator without making ${call.title}`;
      this.raise(remoteFault([from], message, { comm: id.comm, within: [id.comm] }));
    }
  }

  private check(call: ActiveCall, stall: Stall, elapsedMs: number): void {
    const { monitor, census } = this;
    const awaited = call.awaited();
    stall.ms += elapsedMs;
    // A rank that leaves in good order has first delivered all that it owed, so nothing more will come from it.
    const gone = awaited.find((rank) => monitor.gone.has(rank));
    if (gone !== undefined && stall.ms >= FIRST_ASK_MS) {
      const how = monitor.gone.get(gone)!;
      const message = `rank ${gone} ${how === 'left' ? 'has left the job' : 'is gone'}, and ${call.title} waits for it`;
      return this.raise(remoteFault([gone], message, { gone: how, comm: call.callId.comm }));
    }
    if (stall.ms >= stall.nextAskMs && awaited.length > 0) {
      stall.nextAskMs = stall.ms + ASK_EVERY_MS;
      // Chains of the first awaited lead to the cause, so a mesh need not open a connection for every pair at once.
      for (const rank of new Set([awaited[0], awaited[stall.asks++ % awaited.length]])) this.ask(call, rank);
      this.checkLink(call, stall, awaited[0]);
    }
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

  private ask(call: ActiveCall, rank: number): void {
    this.monitor.expect(rank);
    this.peers.send(rank, { type: 'ask', call: call.callId });
  }

  /** A link can be cut while the control connection beside it works. */
  private checkLink(call: ActiveCall, stall: Stall, rank: number): void {
    const { monitor } = this;
    const bytesRead = this.engine.probeLink(rank, call.epoch);
    const link = obtain(stall.links, rank, () => ({ bytesRead: -1, silentMs: 0 }));
    link.silentMs = bytesRead === link.bytesRead && monitor.responsive(rank) ? link.silentMs + ASK_EVERY_MS : 0;
    link.bytesRead = bytesRead;
    if (link.silentMs > monitor.timeoutMs + 1000)
      monitor.declareCut(rank, `no data has crossed it for ${seconds(monitor.timeoutMs)}`, call.epoch);
  }
}
