// Serves the host's requests to make and to end communicators.
import type { Security } from '@hccl/settings';
import { type ErrorRecord, HcclError, ignore } from '@hccl/base';
import type {
  CallSpec,
  CommService,
  GrowthAttempt,
  HostService,
  JoinConfig,
  Joined,
  Overrides,
  Remote,
  Stats,
} from '@hccl/device';
import { DeviceCall } from '../calls/device-call.js';
import { ObjectCall } from '../calls/object-call.js';
import { type CommOptions, derivedId, WORLD_ID } from '../comms/device-comm.js';
import { Job, type ThreadContext } from '../job.js';
import type { ComputePool } from '../loop/compute-pool.js';
import { Roots } from '../rendezvous/root.js';
import type { Handles } from './handles.js';
import { JobFormer } from './job-former.js';

export class CommServer implements CommService {
  private readonly roots: Roots;
  /** By the handle of a communicator that is joining or growing. */
  private readonly formers = new Map<number, JobFormer>();

  constructor(
    private readonly thread: ThreadContext,
    private readonly handles: Handles,
    private readonly host: Remote<HostService>,
    private readonly pool: ComputePool,
  ) {
    this.roots = new Roots(thread);
  }

  async join(handle: number, config: JoinConfig): Promise<Joined> {
    const job = await this.whileForming(handle, config, (former) => former.join());
    const { serverIds, roster, preparedState } = job;
    // A function cannot cross to the host, which writes no schedules.
    const topology = job.topology.map(({ linkBetween: _, ...seat }) => seat);
    this.openWorld(handle, job);
    return { topology, serverIds, members: roster.seated, hasRejoined: preparedState.survivors.length > 0 };
  }

  async grow(handle: number, oldHandle: number, waitMs: number): Promise<GrowthAttempt> {
    const { job: old, comm } = this.handles.get(oldHandle);
    if (comm.failure) return { grown: undefined, leftMs: waitMs };
    const { job, leftMs } = await this.whileForming(oldHandle, old.config, (former) => former.grow(old, comm, waitMs));
    if (job) return { grown: { id: this.openWorld(handle, job), members: job.roster.seated }, leftMs };
    // The others may still be waiting for this rank at the root.
    this.giveUp(oldHandle, `rank ${old.roster.rank} has ended the communicator in grow`);
    return { grown: undefined, leftMs };
  }

  keepGrowth(handle: number): void {
    this.handles.comms.get(handle)?.job.preparedState.announce(true);
  }

  isGrowthKept(handle: number, limitMs: number): Promise<boolean> {
    return this.handles.get(handle).job.preparedState.awaitOutcome(limitMs);
  }

  async openRoot(host: string, ports: number[], security: Security): Promise<number> {
    for (const port of ports.filter((each) => !this.roots.has({ host, port: each }))) {
      const root = await this.roots.open({ host, port }, security).catch(ignore);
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
    if (!open) return;
    this.formers.get(handle)?.abort();
    await open.job.destroy(open.comm);
    this.handles.prune([handle]);
    await open.job.membership.peers.goodbyesRead();
  }

  abort(handle: number): void {
    const open = this.handles.comms.get(handle);
    this.formers.get(handle)?.abort();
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
    await Promise.all(this.handles.jobs.map((job) => job.membership.peers.goodbyesRead()));
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  }

  overflow(op: number, spec: CallSpec): void {
    const call = this.thread.loop.graph.get(op);
    if (call instanceof ObjectCall) call.onOverflow(spec);
  }

  refuse(op: number): void {
    const call = this.thread.loop.graph.get(op);
    if (call instanceof DeviceCall) call.refuse();
  }

  stats(handle: number): Stats {
    return this.handles.get(handle).comm.takeStats();
  }

  private async whileForming<T>(
    handle: number,
    config: JoinConfig,
    form: (former: JobFormer) => Promise<T>,
  ): Promise<T> {
    const former = new JobFormer(this.thread, this.roots, config);
    this.formers.set(handle, former);
    try {
      return await form(former);
    } finally {
      this.formers.delete(handle);
    }
  }

  /** Gives its id. */
  private openWorld(handle: number, job: Job): number {
    const { roster, config, preparedState } = job;
    // A trace tells calls apart by their communicators' ids.
    const id = preparedState.survivors.length > 0 ? derivedId(roster.session) : WORLD_ID;
    this.pool.cores = job.cores;
    this.open(handle, job, { id, members: roster.seated, settings: config.settings });
    return id;
  }

  private open(handle: number, job: Job, options: Omit<CommOptions, 'onFailure'>): void {
    const onFailure = (error: ErrorRecord): void => {
      this.host.tell.onCommFailed(handle, error);
      this.formers.get(handle)?.abort();
    };
    this.handles.comms.set(handle, { job, comm: job.comms.open({ ...options, onFailure }) });
  }
}
