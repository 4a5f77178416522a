// The program of our ranks. The referee names a case by a word such as `reduction:int8:avg`: its maker, and arguments.
import type { Communicator } from 'hccl-node';
import { obey } from '../drivers/obey.js';
import { C_NAMES } from './cases/c-names.js';
import { CALLS } from './cases/calls.js';
import { CHANGING } from './cases/changing.js';
import { CODEC } from './cases/codec.js';
import { COMMUNICATORS } from './cases/communicators.js';
import { DEVICE } from './cases/device.js';
import type { Makers } from './cases/maker.js';
import { OBJECTS } from './cases/objects.js';
import { REDUCTIONS } from './cases/reductions.js';
import { TFJS } from './cases/tfjs.js';

const MAKERS: Makers = {
  ...CALLS,
  ...CHANGING,
  ...REDUCTIONS,
  ...OBJECTS,
  ...C_NAMES,
  ...CODEC,
  ...DEVICE,
  ...COMMUNICATORS,
  ...TFJS,
};

export default (comm: Communicator, { port }: { port: number }): Promise<void> =>
  obey(comm, port, {
    prepare(word, bytes) {
      const [maker, ...args] = word.split(':');
      return MAKERS[maker](comm, bytes, ...args);
    },
    kept: 2,
  });
