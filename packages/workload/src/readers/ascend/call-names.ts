// What a call's name says, as in `hcom_allReduce__586_0_1`: the operator, its group, and two counters.
import type { ProfiledCall } from './device-work.js';

/** By HCCL's names, in lower case. The first that a name contains counts. */
const OPERATORS = {
  batchsendrecv: 'batch',
  allreduce: 'allReduce',
  reducescatterv: 'reduceScatterV',
  reducescatter: 'reduceScatter',
  allgatherv: 'allGatherV',
  allgather: 'allGather',
  alltoallv: 'allToAllV',
  alltoall: 'allToAll',
  broadcast: 'broadcast',
  reduce: 'reduce',
  scatter: 'scatter',
  send: 'send',
  receive: 'recv',
} as const;

export type Operator = (typeof OPERATORS)[keyof typeof OPERATORS];

/** In a compiled graph the name is a path, which ends in the operator. */
export function operatorOf({ name }: ProfiledCall): Operator | undefined {
  const last = name.replace(/^.*\//, '').toLowerCase();
  return Object.entries(OPERATORS).find(([word]) => last.includes(word))?.[1];
}

/** The profiler's hash of a communicator's name, in decimal. */
export function hashOf(name: string): string {
  const wordOf = (factor: number): bigint =>
    BigInt(Buffer.from(name).reduce((hash, byte) => (Math.imul(hash, factor) + byte) >>> 0, 0));
  return String((wordOf(29) << 32n) | wordOf(131));
}

/** The hash of the call's group if the profile has that or its name, and otherwise the last digits of it. */
export function groupIdOf({ name, groupName }: ProfiledCall): string {
  const [, digits = ''] = /_(\d{3})_\d+(_\d+)?$/.exec(name) ?? [];
  const whole = groupName ? [groupName, hashOf(groupName)] : [];
  return whole.find((id) => /^\d{4,}$/.test(id) && id.endsWith(digits)) ?? digits;
}

/** Where the device's CPU drives a call or a fused kernel's transfers, the profiler lists its kernel as a call too. */
export const isDriverKernel = ({ name }: ProfiledCall): boolean => name.includes('AicpuKernel');
