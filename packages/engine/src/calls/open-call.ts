// Picks the class that runs a call, once, so that no call tests for what only others need. Each adds to the one above it.
//
//   DeviceCall            rounds on device arrays
//     StagedCall          waits for the host to copy plain arrays
//       ObjectCall        goes on with the objects that overflow their slots
//       NegotiatedCall    begins by pooling what each rank alone knows
//         AllToAllVCall   pools counts
//         BundledCall     pools cuts, and packs and unpacks its parts
//
// A `HeldReceive` may stand in for a receive at first, and any call whose op is `avg` may have an `AveragingRunner`.
import { type CallArguments, NEEDS_STAGING } from '@hccl/device';
import { AllToAllVCall } from './all-to-all-v-call.js';
import type { Bundle } from './bundle.js';
import { BundledCall } from './bundled-call.js';
import type { CallOp, CallWork } from './call-op.js';
import { DeviceCall } from './device-call.js';
import { HeldReceive } from './held-receive.js';
import { ObjectCall } from './object-call.js';
import type { PreparedSpec } from './prepared-spec.js';
import { StagedCall } from './staged-call.js';

function callFor(op: CallOp, prepared: PreparedSpec, args: CallArguments): DeviceCall {
  if (prepared.kind === 'allToAllV') return new AllToAllVCall(op, prepared, args);
  if (prepared.spec.objectCall !== undefined) return new ObjectCall(op, prepared, args);
  return args.flags & NEEDS_STAGING ? new StagedCall(op, prepared, args) : new DeviceCall(op, prepared, args);
}

function holdBack(op: CallOp, prepared: PreparedSpec, args: CallArguments): HeldReceive {
  return new HeldReceive(op, prepared, args.tag, args.timeoutMs, (matched) => callFor(op, matched, args));
}

export function openCall(op: CallOp, prepared: PreparedSpec, args: CallArguments, bundle?: Bundle): CallWork {
  const { context, comm, kind, spec } = prepared;
  context.comms.progress++;
  if (bundle) return new BundledCall(op, prepared, args, bundle);
  const isHeldBack = kind === 'recv' && comm.wildcards.holdsBack(spec.root, args.tag);
  return isHeldBack ? holdBack(op, prepared, args) : callFor(op, prepared, args);
}
