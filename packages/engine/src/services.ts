import { createLog, HcclError, range } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { INBOX, INBOX_BYTES, IO_WORDS, TILES, TILES_BYTES } from '@hccl/device';
import type { LinkHost } from '@hccl/link';
import { Program } from './calls/plan-cache.js';
import { type Comm, derivedId, WORLD_ID } from './comms/comm.js';
import { Job, type Surroundings } from './job.js';
import type { Processor } from './loop/event-loop.js';
import { remoteFault } from './membership/fault.js';
import { loadCatalog } from './plugins.js';
import { Joining } from './rendezvous/join.js';
import { Root } from './rendezvous/root.js';
import type { BundleSpec, CallSpec, JoinConfig, Overrides, Stats } from './spec.js';

interface Opened {
  job: Job;
  comm: Comm;
}

/** What the host may ask of the device thread. Communicators and specs go by numbers that the host gives them. */
export class Services {
  readonly programs = new Map<number, Opened & { program: Program }>();
  /** For the next call only. */
  nextBundle: BundleSpec | undefined;
  /** Signals by the number of the call, counted over the whole process. */
  readonly traps = new Map<number, NodeJS.Signals>();
  private readonly opened = new Map<number, Opened>();
  private readonly joinings = new Map<number, Joining>();
  private readonly surroundings: Surroundings;
  private idleAnswers: ((idle: boolean) => void)[] = [];

  constructor(processor: Processor) {
    const linkHost: LinkHost = {
      memory: processor.memory,
      buffer: processor.buffer,
      ioWords: IO_WORDS,
      inbox: { address: INBOX, bytes: INBOX_BYTES },
      copy: processor.kernels.copy,
      spare: { address: TILES, bytes: TILES_BYTES },
      allocate: (bytes) => processor.allocator.allocate(bytes),
      tryAllocate: (bytes) => processor.allocator.tryAllocate(bytes, true),
      free: (address, bytes) => processor.allocator.free(address, bytes),
      flushSoon: (link) => processor.unflushed.push(link),
      turn: () => processor.turn(),
    };
    const hostIsIdle = (): Promise<boolean> =>
      new Promise((resolve) => this.idleAnswers.push(resolve) === 1 && processor.emit('areYouIdle'));
    this.surroundings = { processor, linkHost, hostIsIdle };
  }

  get jobs(): Job[] {
    return [...new Set([...this.opened.values()].map(({ job }) => job))];
  }

  async join(handle: number, config: JoinConfig): Promise<Topology> {
    const log = createLog(config.settings.logLevel, config.rank);
    const joining = new Joining(config, log);
    this.joinings.set(handle, joining);
    try {
      const catalog = await loadCatalog(config.settings.plugins);
      const job = await joining.run((roster) => new Job(this.surroundings, config, catalog, roster, log));
      this.opened.set(handle, { job, comm: job.open(handle, WORLD_ID, range(config.size), config.settings) });
      log('debug', `joined a job of ${config.size} ranks`);
      return job.topology;
    } finally {
      this.joinings.delete(handle);
    }
  }

  /** Listens for a job before its `init`, and gives the port. */
  async openRoot(host: string, ports: number[], token: string): Promise<number> {
    for (const port of ports.filter((each) => !Root.isOpenAt({ host, port: each }))) {
      const root = await Root.at({ host, port }, token).catch(() => undefined);
      if (root) return root.port;
    }
    throw new HcclError('HCCL_E_UNAVAIL', `no port of ${host} is free (HCCL_HOST_SOCKET_PORT_RANGE)`);
  }

  /** `name` is the same on all members, and differs for each sub-communicator of the parent. */
  subComm(handle: number, parentHandle: number, name: string, members: number[], overrides: Overrides): void {
    const { job, comm: parent } = this.get(parentHandle);
    this.opened.set(handle, {
      job,
      comm: job.open(handle, derivedId(`${parent.id} ${name}`), members, { ...parent.settings, ...overrides }, parent),
    });
  }

  /** Gives the world ranks that go on. */
  async shrink(handle: number, oldHandle: number, electorate: number[]): Promise<number[]> {
    const { job, comm: old } = this.get(oldHandle);
    const { elections, monitor } = job.health;
    const { id, members, excluded, settings } = old;
    const survivors = await elections.vote({
      comm: id,
      members,
      electorate,
      excluded,
      timeoutMs: settings.connectTimeoutMs,
    });
    if (old.lineage.length === 1)
      for (const rank of members) if (!survivors.includes(rank)) monitor.markGone(rank, 'silent');
    this.opened.set(handle, {
      job,
      comm: job.open(handle, derivedId(`${id} shrink ${survivors}`), survivors, settings),
    });
    return survivors;
  }

  async destroy(handle: number): Promise<void> {
    const opened = this.opened.get(handle);
    await opened?.job.destroy(opened.comm);
    this.prune();
  }

  abort(handle: number): void {
    const opened = this.opened.get(handle);
    this.joinings.get(handle)?.abort();
    opened?.job.abort(opened.comm);
    this.prune();
  }

  /** The host cannot stage a call that its peers are in. */
  giveUp(handle: number, message: string): void {
    const opened = this.opened.get(handle);
    if (!opened) return;
    const { job, comm } = opened;
    job.health.raise(remoteFault([job.rank], message, { within: [comm.id], excludes: [] }));
  }

  /** The process is about to exit, and waits on `done`. */
  async farewell(done: Int32Array): Promise<void> {
    const roots = [...this.opened.values()].filter(({ comm }) => comm.lineage.length === 1);
    await Promise.all(roots.map(({ job, comm }) => job.destroy(comm)));
    for (const job of this.jobs) job.close();
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  }

  define(id: number, handle: number, spec: CallSpec): void {
    const opened = this.opened.get(handle);
    if (opened) this.programs.set(id, { ...opened, program: new Program(spec, opened.comm) });
  }

  undefine(id: number): void {
    this.programs.delete(id);
  }

  bundle(spec: BundleSpec): void {
    this.nextBundle = spec;
  }

  stats(handle: number): Stats {
    return this.get(handle).comm.takeStats();
  }

  idle(idle: boolean): void {
    for (const answer of this.idleAnswers.splice(0)) answer(idle);
  }

  // For `hccl bench`.

  pace(handle: number, dilation: number): void {
    this.get(handle).comm.dilation = dilation;
  }

  lastAlgorithm(handle: number): string {
    return this.get(handle).comm.lastAlgorithm;
  }

  /** How far rank 0's clock is ahead of ours. If rank 0 does not answer, the next call finds out why. */
  async clockOffset(handle: number): Promise<number> {
    const { job } = this.get(handle);
    const { clocks } = job.health;

    await Promise.race([clocks.sync(0), new Promise((resolve) => setTimeout(resolve, 2000))]);
    return clocks.offset(0);
  }

  // For `hccl-node/testing`.

  trap(call: number, signal: NodeJS.Signals): void {
    this.traps.set(call, signal);
  }

  cut(rank: number): void {
    for (const job of this.jobs) job.cut(rank);
  }

  private get(handle: number): Opened {
    const opened = this.opened.get(handle);
    if (!opened) throw new HcclError('HCCL_E_PARA', 'the communicator was destroyed');
    return opened;
  }

  private prune(): void {
    for (const map of [this.opened, this.programs]) {
      for (const [key, { job, comm }] of map) if (job.comms.get(comm.id) !== comm) map.delete(key);
    }
  }
}
