// A search by `auto` takes up to some tenths of a second, and gives the same on every rank. Where ranks
// outnumber the cores, they would queue to repeat it, so they ask the first of them on their machine. A rank that gets
// no answer searches for itself.
import { type DType, elementBytesOf } from '@hccl/base';
import type { CallRequest } from '@hccl/planner';
import { strict } from '@hccl/schedule';
import type { CommTable } from '../comms/comm-table.js';
import type { DeviceComm } from '../comms/device-comm.js';
import type { EventLoop } from '../loop/event-loop.js';
import type { ControlMessageOf } from '../membership/messages.js';
import type { Peers } from '../membership/peers.js';

const ANSWER_MS = 2500;

export class SharedSearches {
  /** By question. */
  private readonly waiting = new Map<number, (algorithm: string | null) => void>();
  private readonly localRanks: Set<number>;
  private lastId = 0;

  constructor(
    private readonly peers: Peers,
    private readonly loop: EventLoop,
    private readonly comms: CommTable,
    private readonly cores: number,
  ) {
    this.localRanks = new Set(peers.roster.localRanks);
    peers.on('search', (from, question) => this.answer(from, question));
    peers.on('found', (_, { id, algorithm }) => this.waiting.get(id)?.(algorithm));
  }

  /** Gives false if this rank should not ask. Otherwise it calls back once its model has learnt the choice, or will not. */
  ask(comm: DeviceComm, request: CallRequest & { algorithm?: string }, onEnd: () => void): boolean {
    const searcher = this.searcherFor(comm);
    const search = searcher === undefined ? undefined : comm.model.openSearch(request);
    if (!search) return false;
    const id = ++this.lastId;
    const end = (algorithm: string | null): void => {
      timer.cancel();
      this.waiting.delete(id);
      if (algorithm !== null) search.learn(algorithm);
      this.loop.defer(onEnd);
      this.loop.turn();
    };
    const timer = this.loop.clock.after(ANSWER_MS, () => end(null));
    const { collective, counts, root } = request.problem;
    const [dtype, op] = [request.dtype, request.op] as [DType, string];
    const call = {
      collective,
      counts: counts as number | number[],
      root,
      dtype,
      op,
      algorithm: request.algorithm ?? null,
    };
    this.waiting.set(id, end);
    this.peers.send(searcher!, { type: 'search', id, comm: comm.id, call });
    return true;
  }

  /** An unpaced search is quick, as it simulates nothing. On virtual time, which has no cores, a search takes none. */
  private searcherFor({ members, job }: DeviceComm): number | undefined {
    if (!job.network.paced || this.cores === 0) return undefined;
    const local = members.filter((rank) => this.localRanks.has(rank));
    return local.length > this.cores && local[0] !== job.rank ? local[0] : undefined;
  }

  private answer(from: number, { id, comm: commId, call }: ControlMessageOf<'search'>): void {
    const { collective, counts, root, dtype, op, algorithm } = call;
    const comm = this.comms.all.find((each) => each.id === commId);
    const problem = comm && { collective, topology: comm.topology, counts, elementBytes: elementBytesOf(dtype), root };
    const resolved = problem && comm.model.resolveCall({ problem, dtype, op, algorithm: algorithm ?? undefined });
    // A rank whose settings differ from the asker's has no answer, and the call will report that.
    const name = resolved && resolved.algorithm !== strict ? resolved.algorithm.name : null;
    this.peers.send(from, { type: 'found', id, algorithm: name });
  }
}
