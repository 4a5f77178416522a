// The communicators of one job, and their epochs. It applies each fault to them, and answers peers' questions about
// their calls.
import { getOrInsert, memoize } from '@hccl/base';
import type { IncomingConnection } from '@hccl/link';
import { Epoch, type EpochContext } from '../links/epoch.js';
import { REMEMBERED_COMMS } from '../membership/election.js';
import type { Fault } from '../membership/fault.js';
import type { Membership } from '../membership/membership.js';
import type { CallId, StartedCalls } from '../membership/messages.js';
import type { CallDescription, CallRecord } from './call-record.js';
import type { Channels } from './channels.js';
import { type CommOptions, DeviceComm, type JobView } from './device-comm.js';

const REMEMBERED_FAULTS = 1024;

/** How one call stands on this rank. */
export interface CallState {
  /** Undefined if this rank has not made it, or made it too long ago. */
  description: CallDescription | undefined;
  hasStarted: boolean;
  /** Whether the communicator was destroyed before the call. */
  wasSkipped: boolean;
}

export class CommTable {
  readonly running: Set<CallRecord>;
  /** Grows whenever a call is made, or a round has ended. */
  progress = 0;
  private readonly comms = new Map<number, DeviceComm>();
  private readonly epochs = new Map<number, Epoch>();
  /** For the communicators that were closed last, how many calls its channels had. */
  private readonly closed = new Map<number, Channels>();
  /** A fault also holds for communicators that are made after it. */
  private readonly faults: Fault[] = [];

  constructor(
    private readonly job: JobView,
    private readonly context: EpochContext,
    private readonly membership: Membership,
  ) {
    this.running = job.running;
    membership.gossip.on('fault', ({ fault }) => this.onFault(fault));
    membership.peers.on('dial', (from, { epoch }) => {
      if (!this.closed.has(epoch)) this.epoch(epoch).linkFrom(from);
    });
    membership.peers.on('renumber', (from, { comm, counts }) => {
      this.comms.get(comm)?.onAskedToRenumber(from, counts);
      context.loop.turn();
    });
  }

  get size(): number {
    return this.comms.size;
  }

  /** Oldest first. */
  get all(): DeviceComm[] {
    return [...this.comms.values()];
  }

  has(comm: DeviceComm): boolean {
    return this.comms.get(comm.id) === comm;
  }

  /** A peer may be ahead of this rank, and use an epoch before it has a communicator here. */
  epoch(id: number): Epoch {
    const needs = (rank: number): boolean =>
      this.all.some((comm) => comm.epoch.id === id && !comm.failure && comm.members.includes(rank));
    return getOrInsert(this.epochs, id, () => new Epoch(id, this.context, this.membership, needs));
  }

  open(options: CommOptions): DeviceComm {
    const comm = new DeviceComm(this.job, options.parent?.epoch ?? this.epoch(options.id), options);
    this.comms.set(comm.id, comm);
    if (comm.ownsEpoch) this.membership.detector.watchEpoch(comm.id, comm.members);
    for (const fault of this.faults) comm.onFault(fault);
    return comm;
  }

  close(comm: DeviceComm): void {
    if (!this.comms.delete(comm.id)) return;
    memoize(this.closed, comm.id, REMEMBERED_COMMS, () => comm.channels.counted());
    this.membership.elections.withdraw(comm.id);
    comm.links.close();
    if (!comm.ownsEpoch) return;
    this.membership.detector.forgetEpoch(comm.id);
    comm.epoch.destroy();
    this.epochs.delete(comm.id);
  }

  destroyLinks(): void {
    for (const epoch of this.epochs.values()) epoch.destroy();
    this.epochs.clear();
  }

  acceptLink(incoming: IncomingConnection): void {
    const { epoch } = incoming.hello;
    if (this.closed.has(epoch)) incoming.refuse('staleLink', 'it has destroyed that communicator');
    else this.epoch(epoch).accept(incoming);
  }

  muteLinksTo(rank: number): void {
    for (const epoch of this.epochs.values()) epoch.linkTo(rank).isMuted = true;
  }

  stateOf(call: CallId): CallState {
    const { comm, seq } = call;
    const channels = this.comms.get(comm)?.channels.endsOf(call) ?? [];
    return {
      description: channels[0]?.find(seq)?.description,
      hasStarted: channels.length > 0 && channels.every((channel) => channel.hasStarted(seq)),
      wasSkipped:
        this.closed
          .get(comm)
          ?.endsOf(call)
          .every(({ issued }) => seq > issued) ?? false,
    };
  }

  startedCalls(): StartedCalls[] {
    const channels = this.all.flatMap((comm) => comm.channels.all);
    return channels.map(({ name, startedRuns }) => ({
      comm: name.comm,
      pair: name.pair,
      tag: name.tag,
      runs: startedRuns,
    }));
  }

  private onFault(fault: Fault): void {
    if (this.faults.push(fault) > REMEMBERED_FAULTS) this.faults.shift();
    for (const comm of this.comms.values()) comm.onFault(fault);
    this.context.loop.turn();
  }
}
