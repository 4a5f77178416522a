// The module that `onRanks` starts. A test's function cannot import, so what it needs comes as its third argument.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import * as library from 'hccl-node';
import * as hccl from 'hccl-node/hccl';
import * as conformance from './conformance.js';

const describe = (error) => ({
  code: error.code,
  diagnostic: error.diagnostic,
  ranks: error.ranks,
  fatal: error.fatal,
  message: error.message,
});

const kit = {
  ...library,
  ...conformance,
  assert,
  sleep,
  hccl,
  kernels: new URL('../fixtures/kernels.js', import.meta.url),
  /** What a promise rejects with, as plain data; 'resolved' if it does not. */
  failure: (promise) => promise.then(() => 'resolved', describe),
  spin(ms) {
    for (const end = Date.now() + ms; Date.now() < end;);
  },
};

export default (comm, { source, args }) => new Function(`return ${source}`)()(comm, args, kit);
