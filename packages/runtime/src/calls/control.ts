// Makes the calls that carry none of the user's data, and so are neither paced nor counted.
import type { HostComm } from '../host-comm.js';
import { type AnyOptions, PLAIN_OPTIONS } from '../options.js';
import { type Call, checkCall, newCall } from './call.js';
import { packedLayout } from './layouts.js';
import { newSpec, plainFields, specFor } from './specs.js';

export function barrierCall(comm: HostComm, options: AnyOptions): Call {
  checkCall(comm, 'barrier', options, PLAIN_OPTIONS);
  const key = `barrier ${options.algorithm}`;
  const cached = comm.specs.get(key) ?? newSpec(comm, key, plainFields('barrier', 'uint8', 0, options.algorithm));
  return newCall(comm, cached, undefined, undefined, options);
}

/** Gathers a few numbers from every rank. Errors call it `split`, which is the only public call that uses it. */
export function exchangeCall(comm: HostComm, own: Float64Array, all: Float64Array): Call {
  comm.checkOpen('split');
  const send = packedLayout([own.length]);
  const recv = packedLayout(comm.worldRanks.map(() => own.length));
  const cached = specFor(comm, { ...plainFields('split', 'fp64', own.length, undefined), send, recv });
  return newCall(comm, cached, own, all, {});
}
