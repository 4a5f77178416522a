// The module that `onRanks` starts. A test's function cannot import, so what it needs comes as its third argument.
import { setTimeout as sleep } from 'node:timers/promises';
import { init } from 'hccl-node';
import * as hccl from 'hccl-node/hccl';
import { COMMON_KIT } from './kit.js';

function spin(ms) {
  for (const end = Date.now() + ms; Date.now() < end;);
}

export default function (comm, { source, args, kernels }) {
  const body = new Function(`return ${source}`)();
  return body(comm, args, { ...COMMON_KIT, init, sleep, spin, hccl, kernels });
}
