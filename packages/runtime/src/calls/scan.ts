// Makes the call of a scan.
import { badArgument, check, oneOf, type TypedArray } from '@hccl/base';
import type { HostComm } from '../host-comm.js';
import { type AnyOptions, SCAN_OPTIONS } from '../options.js';
import { commonDtype, dtypeArgument, opArgument } from './arguments.js';
import { type Call, checkCall, newCall } from './call.js';
import { checkOverlap, NO_BLOCKS, packedLayout } from './layouts.js';
import { plainFields, specFor } from './specs.js';

const BOOLEAN = oneOf([true, false]);

export function scanCall(comm: HostComm, send: TypedArray, givenRecv: TypedArray | null, options: AnyOptions): Call {
  checkCall(comm, 'scan', options, SCAN_OPTIONS);
  const isExclusive = check('scan: exclusive', options.exclusive ?? false, BOOLEAN);
  const hasResult = !isExclusive || comm.rank > 0;
  const recv = hasResult ? givenRecv! : undefined;
  const dtype = hasResult
    ? commonDtype('scan', send, recv, options.dtype)
    : dtypeArgument('scan', 'send', send, options.dtype);
  const { length } = send;
  if (recv && recv.length !== length)
    throw badArgument(`scan: recv has ${recv.length} elements, but needs ${length}, as in send`);
  const layout = packedLayout([length]);
  const cached = specFor(comm, {
    ...plainFields('scan', dtype, length, options.algorithm),
    op: opArgument('scan', options.op, dtype),
    send: layout,
    recv: recv ? layout : NO_BLOCKS,
    isExclusive,
  });
  if (recv) checkOverlap(comm.rank, cached.spec, send, recv);
  return newCall(comm, cached, send, recv, options);
}
