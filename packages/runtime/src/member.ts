import { badArgument, type ErrorRecord, fromRecord, type HcclError, obtain } from '@hccl/base';
import type { Settings, Topology } from '@hccl/cluster';
import { type Defaults, type Device, ignore, type Stream } from '@hccl/device';
import type { CallSpec } from '@hccl/engine';
import type { Catalog } from '@hccl/schedule';

/** What all communicators of one `init` share. */
export interface World {
  device: Device;
  rank: number;
  topology: Topology;
  settings: Settings;
  catalog: Catalog;
}

export interface KnownSpec {
  readonly key: string;
  readonly spec: CallSpec;
  /** 0 while the device thread does not have it. */
  id: number;
}

const MOST_SPECS = 512;

let lastNumber = 0;
export const newHandle = (): number => ++lastNumber;

/** By handle, oldest first. */
export const liveMembers = new Map<number, Member>();

/** This process's membership of one communicator: the state behind the public object. */
export class Member implements Defaults {
  readonly rank: number;
  readonly size: number;
  readonly topology: Topology;
  readonly children = new Set<Member>();
  /** The first cause. */
  failure: HcclError | undefined;
  /** Set by destroy and abort. */
  closing: Promise<void> | undefined;
  /** Given the sizes of a group's all-reduces, the indexes of those that must end a bundle. */
  bundleEnds: ((bytes: number[]) => number[]) | undefined;
  lastSpec: KnownSpec | undefined;
  private pending = 0;
  private readonly onQuiet: (() => void)[] = [];
  private readonly specs = new Map<string, KnownSpec>();
  private readonly lanes = new Map<number, Stream>();

  constructor(
    readonly world: World,
    readonly handle: number,
    readonly worldRanks: readonly number[],
    readonly stream: Stream,
    private readonly parent?: Member,
  ) {
    this.rank = worldRanks.indexOf(world.rank);
    this.size = worldRanks.length;
    this.topology = worldRanks.map((rank) => world.topology[rank]);
    parent?.children.add(this);
    liveMembers.set(handle, this);
    this.updateDefaults();
  }

  get hostLink(): Defaults['hostLink'] {
    return this.world.settings.fabric.hostLink;
  }

  get dilation(): number {
    return this.world.settings.dilation;
  }

  checkOpen(what: string): void {
    if (this.closing) throw this.failure ?? badArgument(`${what}: the communicator was destroyed`);
  }

  fail(record: ErrorRecord): void {
    this.failure ??= fromRecord(record);
  }

  /** The stream for sends to, or receives from, one peer, when the user names none. */
  lane(direction: 'send' | 'recv', peer: number): Stream {
    return obtain(this.lanes, direction === 'send' ? peer : -1 - peer, () => this.world.device.createStream());
  }

  knownSpec(key: string): KnownSpec | undefined {
    return this.specs.get(key);
  }

  /** The number by which the device thread knows a spec, which is sent there if need be. */
  define(known: KnownSpec): number {
    if (known.id > 0) return known.id;
    const { queue } = this.world.device;
    const twin = this.specs.get(known.key);
    if (twin) return twin.id;
    if (this.specs.size === MOST_SPECS) {
      const [oldest] = this.specs.values();
      this.specs.delete(oldest.key);
      queue.tell('undefine', oldest.id);
      oldest.id = 0;
    }
    this.specs.set(known.key, known);
    queue.tell('define', (known.id = newHandle()), this.handle, known.spec);
    return known.id;
  }

  callBegan(): void {
    this.pending++;
  }

  callEnded(): void {
    if (--this.pending === 0 && this.onQuiet.length > 0) for (const resolve of this.onQuiet.splice(0)) resolve();
  }

  destroy(): Promise<void> {
    return (this.closing ??= (async () => {
      // Kernels and copies too. Their errors have gone to their own promises.
      const streamed = !this.failure && this.stream.pending > 0 && this.stream.record().synchronize().catch(ignore);
      await Promise.all([streamed, this.quiet(), ...[...this.children].map((child) => child.destroy())]);
      await this.closeOnDevice('destroy');
      this.retire();
    })());
  }

  /** Also cuts short a destroy that is under way. */
  async abort(): Promise<void> {
    if (!liveMembers.has(this.handle)) return;
    const { rank } = this.world;
    const family = this.family();
    const aborted = this.closeOnDevice('abort');
    for (const member of family) {
      member.fail({
        code: 'HCCL_E_REMOTE',
        message: `rank ${rank} aborted the communicator`,
        ranks: [rank],
        fatal: true,
      });
      member.closing ??= aborted;
    }
    await Promise.all([aborted, ...family.map((member) => member.quiet())]);
    for (const member of family) member.retire();
  }

  /** After a crash of the device thread, nothing is left there to close. */
  private async closeOnDevice(how: 'destroy' | 'abort'): Promise<void> {
    const { queue } = this.world.device;
    try {
      await queue.request(how, this.handle);
    } catch (error) {
      if (!queue.crashed) throw error;
    }
  }

  private family(): Member[] {
    return [this, ...[...this.children].flatMap((child) => child.family())];
  }

  private quiet(): Promise<void> | undefined {
    return this.pending > 0 ? new Promise((resolve) => this.onQuiet.push(resolve)) : undefined;
  }

  private retire(): void {
    liveMembers.delete(this.handle);
    this.parent?.children.delete(this);
    this.specs.clear();
    this.updateDefaults();
  }

  /** The device follows the oldest live communicator, and keeps the last one's stream and pace. */
  private updateDefaults(): void {
    const [first] = liveMembers.values();
    if (first) this.world.device.defaults = first;
  }
}
