// Spreads news over all open control connections, so that it gets round any one death or cut. Each piece of news is an
// event of its type, on the rank that started it too.
import { EventEmitter } from 'node:events';
import { memoize } from '@hccl/base';
import type { Fault } from './fault.js';
import type { ControlMessageOf, News } from './messages.js';
import type { Peers } from './peers.js';

type NewsEvents = { [N in News as N['type']]: [news: N, origin: number, id: string] };

const REMEMBERED_NEWS = 8192;

export class Gossip extends EventEmitter<NewsEvents> {
  /** By id, the rank that each piece came from, which is the way back to its origin. */
  private readonly sources = new Map<string, number>();
  private count = 0;

  constructor(private readonly peers: Peers) {
    super();
    const { roster } = peers;
    peers.on('news', (from, message) => {
      if (roster.absenceOf(message.origin) !== 'silent') this.relay(from, message);
    });
    // This is the first listener, so the others find the roster up to date.
    this.on('fault', ({ fault }) => {
      if (fault.gone) for (const rank of fault.ranks) roster.remove(rank, fault.gone);
    });
  }

  newId(): string {
    return `${this.peers.rank}.${this.count++}`;
  }

  /** News that several ranks may start with one `id` travels only once. */
  publish(news: News, id: string = this.newId()): void {
    const { rank, isClosed } = this.peers;
    if (!isClosed) this.relay(rank, { type: 'news', id, origin: rank, news });
  }

  raise(fault: Fault, id?: string): void {
    this.publish({ type: 'fault', fault }, id);
  }

  /** The next rank towards the origin of some news: this one, if it began here. */
  wayBack(id: string): number | undefined {
    return this.sources.get(id);
  }

  /** News is passed on before it is acted on. Otherwise what this rank does about it could be taken for the cause. */
  private relay(from: number, message: ControlMessageOf<'news'>): void {
    const { id, origin, news } = message;
    if (this.sources.has(id)) return;
    memoize(this.sources, id, REMEMBERED_NEWS, () => from);
    for (const rank of this.peers.connected) if (rank !== from) this.peers.send(rank, message);
    (this as EventEmitter).emit(news.type, news, origin, id);
  }
}
