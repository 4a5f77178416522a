// Makes the calls that carry none of the user's data, and so are neither paced nor counted.
import { range } from '@hccl/base';
import type { ControlKind } from '@hccl/device';
import type { HostComm } from '../host-comm.js';
import { type AnyOptions, PLAIN_OPTIONS } from '../options.js';
import { type Call, checkCall, newCall } from './call.js';
import { packedLayout } from './layouts.js';
import { queueCall } from './queue-call.js';
import { newSpec, plainFields, specFor } from './specs.js';

export function barrierCall(comm: HostComm, options: AnyOptions): Call {
  checkCall(comm, 'barrier', options, PLAIN_OPTIONS);
  const key = `barrier ${options.algorithm}`;
  const cached = comm.specs.get(key) ?? newSpec(comm, key, plainFields('barrier', 'uint8', 0, options.algorithm));
  return newCall(comm, cached, undefined, undefined, options);
}

/** Gathers a few numbers from every rank. `rows` may be read once the call has ended. */
export function exchangeCall(
  comm: HostComm,
  kind: ControlKind,
  own: readonly number[],
  options: AnyOptions = {},
): { call: Call; rows(): number[][] } {
  comm.checkOpen(kind);
  const { length } = own;
  const all = new Float64Array(length * comm.size);
  const send = packedLayout([length]);
  const recv = packedLayout(comm.worldRanks.map(() => length));
  const cached = specFor(comm, { ...plainFields(kind, 'fp64', length, undefined), send, recv });
  return {
    call: newCall(comm, cached, Float64Array.from(own), all, options),
    rows: () => range(comm.size).map((rank) => [...all.subarray(rank * length, (rank + 1) * length)]),
  };
}

/** Makes an exchange on a stream of its own, which no earlier error or group can hold up. */
export async function exchangeAside(
  comm: HostComm,
  kind: ControlKind,
  own: readonly number[],
  timeoutMs?: number,
): Promise<number[][]> {
  const { call, rows } = exchangeCall(comm, kind, own, { timeoutMs, stream: comm.device.createStream() });
  queueCall(call);
  await call.deferred.promise;
  return rows();
}
