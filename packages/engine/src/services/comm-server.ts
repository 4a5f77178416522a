// Serves the host's requests to make and to end communicators.
import { createLog, HcclError, ignore, range, type Log } from '@hccl/base';
import type { Remote } from '@hccl/device';
import { loadCatalog } from '@hccl/planner';
import { PreparedSpec } from '../calls/prepared-spec.js';
import { derivedId, WORLD_ID, type CommOptions } from '../comms/device-comm.js';
import type { CallSpec } from '../contract/call-spec.js';
import type { CommService, HostService, JoinConfig, Joined, Overrides, Stats } from '../contract/services.js';
import { Job, type ThreadContext } from '../job.js';
import type { ComputePool } from '../loop/compute-pool.js';
import { Joining } from '../rendezvous/join.js';
import { Roots } from '../rendezvous/root.js';
import type { Handles } from './handles.js';

export class CommServer implements CommService {
  private readonly roots: Roots;
  /** The joins that are under way, by handle. */
  private readonly joinings = new Map<number, Joining>();

  constructor(
    private readonly thread: ThreadContext,
    private readonly handles: Handles,
    private readonly host: Remote<HostService>,
    private readonly pool: ComputePool,
  ) {
    this.roots = new Roots(thread);
  }

  async join(handle: number, config: JoinConfig): Promise<Joined> {
    const { settings, rank, size } = config;
    const { platform } = this.thread;
    const log = createLog(platform.log, settings.logLevel, rank);
    const joining = new Joining(platform, this.roots, config, log);
    this.joinings.set(handle, joining);
    try {
      const job = await this.formJob(joining, config, log);
      this.pool.cores = job.cores;
      this.open(handle, job, { id: WORLD_ID, members: range(size), settings });
      log('debug', `joined a job of ${size} ranks`);
      return { topology: job.topology, serverIds: job.serverIds };
    } finally {
      this.joinings.delete(handle);
    }
  }

  async openRoot(host: string, ports: number[], token: string): Promise<number> {
    for (const port of ports.filter((each) => !this.roots.has({ host, port: each }))) {
      const root = await this.roots.open({ host, port }, token).catch(ignore);
      if (root) return root.address.port;
    }
    throw new HcclError('HCCL_E_UNAVAIL', `no port of ${host} is free (HCCL_HOST_SOCKET_PORT_RANGE)`);
  }

  subComm(handle: number, parentHandle: number, name: string, members: readonly number[], overrides: Overrides): void {
    const { job, comm: parent } = this.handles.get(parentHandle);
    const settings = { ...parent.settings, ...overrides };
    this.open(handle, job, { id: derivedId(`${parent.id} ${name}`), members, settings, parent });
  }

  async shrink(handle: number, oldHandle: number, electorate: readonly number[]): Promise<number[]> {
    const { job, comm: old } = this.handles.get(oldHandle);
    const members = await job.electSurvivors(old, electorate);
    this.open(handle, job, { id: derivedId(`${old.id} shrink ${members}`), members, settings: old.settings });
    return members;
  }

  async destroy(handle: number): Promise<void> {
    const open = this.handles.comms.get(handle);
    await open?.job.destroy(open.comm);
    this.handles.prune();
  }

  abort(handle: number): void {
    const open = this.handles.comms.get(handle);
    this.joinings.get(handle)?.abort();
    open?.job.abort(open.comm);
    this.handles.prune();
  }

  giveUp(handle: number, message: string): void {
    const open = this.handles.comms.get(handle);
    open?.job.blameSelf(message, { within: [open.comm.id], excludes: [] });
  }

  async leave(done: Int32Array): Promise<void> {
    const owners = [...this.handles.comms.values()].filter(({ comm }) => comm.ownsEpoch);
    await Promise.all(owners.map(({ job, comm }) => job.destroy(comm)));
    for (const job of this.handles.jobs) job.close();
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  }

  defineSpec(id: number, handle: number, spec: CallSpec): void {
    const open = this.handles.comms.get(handle);
    if (open) this.handles.specs.set(id, new PreparedSpec(open.job, open.comm, spec));
  }

  forgetSpec(id: number): void {
    this.handles.specs.delete(id);
  }

  stats(handle: number): Stats {
    return this.handles.get(handle).comm.takeStats();
  }

  private async formJob(joining: Joining, config: JoinConfig, log: Log): Promise<Job> {
    const catalog = await loadCatalog(config.settings.plugins);
    let job: Job | undefined;
    try {
      await joining.run(async () => {
        const formed = new Job(this.thread, config, await joining.register(), catalog, log);
        job = formed;
        joining.handIncomingTo((incoming) => formed.admit(incoming));
        await joining.confirmAfter(formed.connectNeighbours());
      });
    } catch (error) {
      job?.close();
      throw error;
    }
    job!.start(() => joining.release());
    return job!;
  }

  private open(handle: number, job: Job, options: Omit<CommOptions, 'onFailure'>): void {
    const comm = job.comms.open({ ...options, onFailure: (error) => this.host.tell.onCommFailed(handle, error) });
    this.handles.comms.set(handle, { job, comm });
  }
}
