// Adds up the tasks that HCCL ran for one call: its copies, its transfers and the signals between peers.
import { getOrInsert, largest, sum } from '@hccl/base';
import type { Interval } from '../trace/rank-trace.js';
import type { PeerLink, ProfiledCall } from './device-work.js';

/** What the profiler writes for a rank that a task does not have. */
const NO_VALUE = 2 ** 32 - 1;
/** A signal over RDMA is a write of this size. */
const SIGNAL_BYTES = 4;

export interface HcclTask extends Interval {
  /** Such as `Memcpy`, `RDMASend` or `Notify_Wait`. */
  type: string;
  /** A call's planes run side by side. */
  plane: number;
  /** Places in the group. */
  own: number;
  peer: number;
  bytes: number;
  isRdma: boolean;
}

const usOf = ({ start, end }: Interval): number => end - start;
const hasPeer = ({ own, peer }: HcclTask): boolean => peer !== own && peer >= 0 && peer < NO_VALUE;
const movesData = ({ type, bytes, isRdma }: HcclTask): boolean =>
  !type.startsWith('Notify') && bytes > (isRdma ? SIGNAL_BYTES : 0);

/** A write over RDMA is only posted by its task, and lasts until the wait that follows it on its plane has ended. */
function rdmaUsOf(tasks: HcclTask[]): number {
  const postedAt = new Map<number, number>();
  let us = 0;
  for (const task of tasks) {
    if (task.isRdma && movesData(task)) getOrInsert(postedAt, task.plane, () => task.start);
    if (task.type !== 'Notify_Wait' || !postedAt.has(task.plane)) continue;
    us += task.end - postedAt.get(task.plane)!;
    postedAt.delete(task.plane);
  }
  return us;
}

export function addTraffic(call: ProfiledCall, unsorted: HcclTask[]): void {
  const tasks = unsorted.toSorted((a, b) => a.start - b.start);
  const remote = tasks.filter(hasPeer);
  if (remote.length === 0) return;
  const links = new Map<number, Required<PeerLink> & { us: number }>();
  for (const task of remote) {
    const link = getOrInsert(links, task.peer, () => ({ isRdma: false, bytes: 0, us: 0 }));
    link.isRdma ||= task.isRdma;
    if (!movesData(task)) continue;
    link.bytes += task.bytes;
    if (!task.isRdma) link.us += usOf(task);
  }
  const transfers = remote.filter(movesData);
  const firstAt = transfers[0]?.start ?? call.start;
  const copies = tasks.filter((task) => task.end <= firstAt && movesData(task));
  const sizes = transfers.map(({ bytes }) => bytes);
  call.position = remote[0].own;
  call.links = links;
  call.traffic = {
    bytes: sum(sizes),
    transfers: sizes.length,
    largestBytes: largest(sizes),
    hasRdma: transfers.some(({ isRdma }) => isRdma),
    wireUs: largest([...links.values()].map(({ us }) => us)) + rdmaUsOf(tasks),
    waitUs: Math.max(0, firstAt - call.start - sum(copies.map(usOf))),
  };
}
