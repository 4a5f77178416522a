// Picks the class that runs a call, once, so that no call tests for what only others need. Each adds to the one above it.
//
//   DeviceCall            rounds on data that is in device memory
//     StagedCall          waits for the host to copy plain arrays
//       ObjectCall        goes on with the objects that overflow their slots
//       NegotiatedCall    begins by pooling what each rank alone knows
//         AllToAllVCall   pools counts
//         BundledCall     pools cuts, and packs and unpacks its parts
//
// A `HeldReceive` may stand in for a receive at first.
import { type CallArguments, NEEDS_STAGING, PRESTAGED, SHARED_RESULT } from '@hccl/device';
import { AllToAllVCall } from './all-to-all-v-call.js';
import type { Bundle } from './bundle.js';
import { BundledCall } from './bundled-call.js';
import { DeviceCall } from './device-call.js';
import { HeldReceive } from './held-receive.js';
import { ObjectCall } from './object-call.js';
import type { PreparedSpec } from './prepared-spec.js';
import { StagedCall } from './staged-call.js';

function callFor(id: number, prepared: PreparedSpec, args: CallArguments): DeviceCall {
  const { flags } = args;
  if (prepared.kind === 'allToAllV') return new AllToAllVCall(id, prepared, args);
  if (prepared.spec.objectCall !== undefined) return new ObjectCall(id, prepared, args);
  const isAllStaged = prepared.isOneRound && (flags & (PRESTAGED | SHARED_RESULT)) === PRESTAGED;
  return flags & NEEDS_STAGING && !isAllStaged
    ? new StagedCall(id, prepared, args)
    : new DeviceCall(id, prepared, args);
}

export function openCall(id: number, prepared: PreparedSpec, args: CallArguments, bundle?: Bundle): DeviceCall {
  const { context, comm, kind, spec } = prepared;
  const { tag, timeoutMs } = args;
  const call = bundle ? new BundledCall(id, prepared, args, bundle) : callFor(id, prepared, args);
  context.comms.progress++;
  if (kind === 'recv' && comm.wildcards.holdsBack(spec.root, tag))
    call.holder = new HeldReceive(call, prepared, tag, timeoutMs);
  else call.join(prepared, tag, timeoutMs);
  return call;
}
