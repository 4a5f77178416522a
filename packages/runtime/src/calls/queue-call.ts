// Puts a call on its stream.
import { PRESTAGED, type Stream } from '@hccl/device';
import type { Call } from './call.js';
import { QueuedCall } from './queued-call.js';
import { QueuedObjectCall } from './queued-object-call.js';
import { addressOf, ArrayStager } from './staging.js';
import { Veto } from './veto.js';

/** Gives the id of its op. `earlier` are the calls of its group with which it shares memory. */
export function queueCall(call: Call, stream: Stream = call.stream, earlier?: readonly Call[]): number {
  const { comm, timeoutMs, tag } = call;
  const spec = comm.specs.idOf(comm.skipped.specFor(call.cached, tag));
  const refuses = call.objects?.refusal ? (): boolean => true : comm.world.host.spoilt.testFor(call, earlier);
  if (refuses) Veto.queue(comm, stream, refuses);
  const stager = call.plainSend || call.plainRecv ? new ArrayStager(call) : undefined;
  const queued = call.objects ? new QueuedObjectCall(call, call.objects, stager) : new QueuedCall(call, stager);
  let flags = stager?.flags ?? 0;
  // With nothing ahead of it, a call can be staged now, which saves the device thread from asking.
  if (stager && stream.isClear && queued.tryStage(0)) flags |= PRESTAGED;
  const send = stager ? stager.send : addressOf(call.send);
  const recv = stager ? stager.recv : addressOf(call.recv);
  return queued.submit(stream, { type: 'call', spec, send, recv, timeoutMs, flags, tag }).id;
}
