// A search by `auto` takes up to a few tenths of a second, and gives the same on every rank. Where ranks outnumber the
// cores, they would queue to repeat it, so they ask the first of them on their machine. A rank that gets no answer
// searches for itself.
import type { Search } from '@hccl/planner';
import type { CommTable } from '../comms/comm-table.js';
import type { DeviceComm } from '../comms/device-comm.js';
import type { EventLoop } from '../loop/event-loop.js';
import type { MessageOf } from '../membership/messages.js';
import type { Peers } from '../membership/peers.js';
import type { Platform } from '../platform.js';

const ANSWER_MS = 1500;

export class SharedChoices {
  /** By question. */
  private readonly waiting = new Map<number, (algorithm: string | null) => void>();
  private readonly localRanks: Set<number>;
  private lastId = 0;

  constructor(
    private readonly peers: Peers,
    private readonly loop: EventLoop,
    private readonly comms: CommTable,
    private readonly platform: Platform,
  ) {
    this.localRanks = new Set(peers.roster.localRanks);
    peers.on('search', (from, question) => this.answer(from, question));
    peers.on('found', (_, { id, algorithm }) => this.waiting.get(id)?.(algorithm));
  }

  /** The world rank to ask, if this one should not search for itself. An unpaced search is quick, as it simulates nothing. */
  searcherFor({ members, job }: DeviceComm): number | undefined {
    const local = members.filter((rank) => this.localRanks.has(rank));
    const { limits, cores } = this.platform;
    const isWorthAsking = limits !== undefined && job.network.paced && local.length > cores;
    return isWorthAsking && local[0] !== job.rank ? local[0] : undefined;
  }

  /** Calls back once the communicator's selector has learnt the result, or will not. */
  ask(searcher: number, comm: DeviceComm, search: Search, onEnd: () => void): void {
    const id = ++this.lastId;
    const end = (algorithm: string | null): void => {
      timer.cancel();
      this.waiting.delete(id);
      if (algorithm !== null) comm.model.selector.learn(search, algorithm);
      this.loop.defer(onEnd);
      this.loop.turn();
    };
    const timer = this.loop.clock.after(ANSWER_MS, () => end(null));
    const { collective, counts, elementBytes, root } = search.problem;
    const levels = search.levels.map((name) => name ?? null);
    const sizes = typeof counts === 'number' ? counts : [...counts];
    this.waiting.set(id, end);
    this.peers.send(searcher, {
      type: 'search',
      id,
      comm: comm.id,
      search: { collective, counts: sizes, elementBytes, root, levels },
    });
  }

  private answer(from: number, { id, comm: commId, search: { levels, ...call } }: MessageOf<'search'>): void {
    const comm = this.comms.all.find((each) => each.id === commId);
    const chosen = comm?.model.selector.choose(
      { ...call, topology: comm.topology },
      [],
      levels.map((name) => name ?? undefined),
    );
    this.peers.send(from, { type: 'found', id, algorithm: chosen?.name ?? null });
  }
}
