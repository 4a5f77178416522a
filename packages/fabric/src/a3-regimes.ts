// The regimes of the preset `a3`, from published times on 2, 4, 16 and 2 × 16 ranks. They are those that `hccl calibrate`
// finds, rounded. The times cannot tell a step's cost from a peer's, so a cost that grows with the ranks is put on the
// peers, where it gives a mesh no unproven gain. Rows for up to 11 ranks lie midway between those for 4 and for 16.
import { KIB, MIB } from '@hccl/base';
import type { CallName, FittedLog, Regime } from './fabric-schema.js';

type Row = [
  upToRanks: number | 'one server' | 'any',
  upToBytesPerRank: number | 'any',
  callUs: number,
  inside: Figures,
  across?: Figures,
];
type Figures = [efficiency: number, stepUs: number, peerUs: number];

// prettier-ignore
const ROWS: [CallName, Row[]][] = [
  ['allgather', [
    [2,            768 * KIB, 2.2, [0.24, 0.65, 0.15]],
    [2,            'any',     84,  [0.69, 0.1,  0.05]],
    [5,            768 * KIB, 2.3, [0.36, 0.7,  0.15]],
    [5,            'any',     106, [1.15, 0.1,  0.05]],
    [11,           768 * KIB, 2.2, [0.6,  0.8,  0.15]],
    [11,           'any',     78,  [1.12, 0.1,  0.05]],
    ['one server', 768 * KIB, 2.1, [1.05, 0.9,  0.15]],
    ['one server', 'any',     50,  [1.08, 0.1,  0.05]],
    ['any',        48 * KIB,  4.7, [1.05, 0.9,  0.15], [0.87, 4.6, 0.55]],
    ['any',        'any',     95,  [1.08, 0.1,  0.05], [0.9,  4.6, 0.55]],
  ]],
  ['reducescatter', [
    [2,            1.5 * MIB, 2.5, [0.24, 0.45, 0.15]],
    [2,            'any',     91,  [0.6,  0.1,  0.05]],
    [5,            1.5 * MIB, 3.8, [0.42, 0.15, 0.3]],
    [11,           1.5 * MIB, 3.8, [0.65, 0.3,  0.3]],
    ['one server', 1.5 * MIB, 3.8, [1,    0.25, 0.3]],
    ['one server', 'any',     104, [0.92, 0.1,  0.05]],
    ['any',        192 * KIB, 4.7, [0.92, 0.25, 0.3],  [0.8,  4.4, 0.55]],
    ['any',        'any',     115, [0.92, 0.1,  0.05], [0.76, 4.4, 0.55]],
  ]],
  ['allreduce', [
    [2,            1.5 * MIB, 2.6, [0.25, 0.2,  0.1]],
    [2,            'any',     105, [0.63, 0.2,  0.1]],
    [5,            1.5 * MIB, 3.7, [0.41, 0.15, 0.1]],
    [11,           1.5 * MIB, 3.7, [0.55, 0.6,  0.1]],
    ['one server', 1.5 * MIB, 3.7, [0.74, 0.8,  0.1]],
    ['one server', 'any',     90,  [1.1,  0.1,  3.3]],
    ['any',        192 * KIB, 13,  [1.1,  0.5,  0.1],  [1,    1.5, 0.55]],
    ['any',        'any',     230, [1.1,  0.1,  3.3],  [1,    4.4, 3.3]],
  ]],
  ['alltoall', [
    [2,            'any',     6,   [0.36, 0.45, 0.7]],
    ['one server', 48 * KIB,  7.7, [0.71, 0.5,  0.7]],
    ['one server', 'any',     8.3, [0.69, 0.1,  0.2]],
    ['any',        48 * KIB,  5.1, [0.66, 0.5,  0.4],  [0.65, 3.6, 0.35]],
    ['any',        'any',     2.3, [0.64, 0.1,  0.1],  [0.62, 1.6, 0.45]],
  ]],
  ['broadcast', [
    [2,            'any',     3,   [0.48, 0.5,  0.1]],
    [8,            'any',     4,   [0.4,  0.5,  0.1]],
    ['one server', 768 * KIB, 95,  [1,    0.5,  0.1]],
    ['one server', 'any',     330, [0.6,  0.5,  0.1]],
    ['any',        768 * KIB, 90,  [1,    0.5,  0.1],  [1,    4.4, 0.55]],
    ['any',        'any',     250, [1.1,  0.5,  0.1],  [1,    4.4, 0.55]],
  ]],
];

const figuresOf = ([efficiency, stepUs, peerUs]: Figures): Regime['intraServer'] => ({ efficiency, stepUs, peerUs });

export const A3_REGIMES: Regime[] = ROWS.flatMap(([name, rows]) =>
  rows.map(([ranks, bytes, callUs, inside, across]) => ({
    collectives: [name],
    ...(ranks !== 'any' && { servers: 'one' }),
    ...(typeof ranks === 'number' && { upToRanks: ranks }),
    ...(bytes !== 'any' && { upToBytesPerRank: bytes }),
    callUs,
    intraServer: figuresOf(inside),
    ...(across && { interServer: figuresOf(across) }),
  })),
);

/** The mean error of `library` over all those times. */
const ERROR_PERCENT = 10;
const MAX_VECTOR_BYTES = 512 * MIB;

export const A3_LOGS: FittedLog[] = ROWS.flatMap(([collective]) =>
  [2, 4, 16, 32].map((ranks) => {
    // The sweeps of these two are by the size of one rank's block.
    const blocks = collective === 'allgather' || collective === 'reducescatter' ? ranks : 1;
    const shape = ranks === 32 ? '2x16' : `1x${ranks}`;
    return {
      file: 'A3 profile',
      collective,
      shape,
      algorithm: 'library',
      minBytes: 128 * blocks,
      maxBytes: MAX_VECTOR_BYTES * blocks,
      errorPercent: ERROR_PERCENT,
    };
  }),
);
