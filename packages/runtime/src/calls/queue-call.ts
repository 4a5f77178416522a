// Puts a call on its stream.
import { PRESTAGED, type Stream } from '@hccl/device';
import type { Call } from './call.js';
import { QueuedCall } from './queued-call.js';
import { QueuedObjectCall } from './queued-object-call.js';
import { addressOf, ArrayStager } from './staging.js';

/** Gives the id of its op. */
export function queueCall(call: Call, stream: Stream = call.stream): number {
  const { comm, timeoutMs, tag } = call;
  const spec = comm.specs.idOf(call.cached);
  const stager = call.plainSend || call.plainRecv ? new ArrayStager(call) : undefined;
  const queued = call.objects
    ? new QueuedObjectCall(call, call.objects, stager)
    : new QueuedCall(comm, call.deferred, call.isStreamNamed, call.allocations, stager);
  let flags = stager?.flags ?? 0;
  // With nothing ahead of it, a call can be staged now, which saves the device thread from asking.
  if (stager && stream.isClear && queued.tryStage(0)) flags |= PRESTAGED;
  const send = stager?.send ?? addressOf(call.send);
  const recv = stager?.recv ?? addressOf(call.recv);
  return queued.submit(stream, { type: 'call', spec, send, recv, timeoutMs, flags, tag }).id;
}
