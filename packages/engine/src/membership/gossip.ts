import { remember } from '@hccl/base';
import type { Message, News } from './messages.js';
import type { Peers } from './peers.js';

const REMEMBERED = 8192;

/** Spreads news over all open control connections, so that it gets round any one death or cut. */
export class Gossip {
  /** By id, the rank that each came from, which is the way back to its origin. */
  private readonly sources = new Map<string, number>();
  private count = 0;

  constructor(
    private readonly peers: Peers,
    private readonly onNews: (news: News, id: string, origin: number) => void,
  ) {}

  newId(): string {
    return `${this.peers.rank}.${this.count++}`;
  }

  /** News that several ranks may start with one `id` travels only once. */
  publish(news: News, id: string = this.newId()): void {
    this.relay(this.peers.rank, { type: 'news', id, origin: this.peers.rank, news });
  }

  /** News is passed on before it is acted on, so that whatever this rank then does is not taken for the cause. */
  relay(from: number, message: Message & { type: 'news' }): void {
    if (this.sources.has(message.id)) return;
    remember(this.sources, message.id, REMEMBERED, () => from);
    for (const rank of this.peers.connected) if (rank !== from) this.peers.send(rank, message);
    this.onNews(message.news, message.id, message.origin);
  }

  /** The next rank towards the origin of some news: this one, if it began here. */
  wayBack(id: string): number | undefined {
    return this.sources.get(id);
  }
}
