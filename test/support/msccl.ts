// Writes small MSCCL files. A step is `[type, source, destination, more]`, where a place is such as `i2`.
const range = (length) => [...Array(length).keys()];

function stepXml([type, source, destination = source, { cnt = 1, after = [-1, -1] } = {}], s) {
  const place = (side, text) => `${side}buf="${text[0]}" ${side}off="${text.slice(1)}"`;
  const waits = `depid="${after[0]}" deps="${after[1]}" hasdep="1"`;
  return `<step s="${s}" type="${type}" ${place('src', source)} ${place('dst', destination)} cnt="${cnt}" ${waits}/>`;
}

export function mscclFile({ coll, ngpus, chunks, buffers: [i, o, s], more = '' }, blocksOf) {
  const blockXml = ({ send = -1, recv = -1, chan = 0, steps }, id) =>
    [`<tb id="${id}" send="${send}" recv="${recv}" chan="${chan}">`, ...steps.map(stepXml), '</tb>'].join('\n');
  const gpuXml = (id) =>
    [`<gpu id="${id}" i_chunks="${i}" o_chunks="${o}" s_chunks="${s}">`, ...blocksOf(id).map(blockXml), '</gpu>'].join(
      '\n',
    );
  const algo = `<algo name="x" coll="${coll}" ngpus="${ngpus}" nchunksperloop="${chunks}" inplace="${Number(i * o === 0)}" ${more}>`;
  return ['<!-- a test -->', algo, ...range(ngpus).map(gpuXml), '</algo>'].join('\n');
}

const at = (buffer, index) => `${buffer}${(index + 3) % 3}`;
const round = (gpu, steps) => [{ send: (gpu + 1) % 3, recv: (gpu + 2) % 3, steps }];

/** All of these are for three GPUs. */
export const MSCCL_FILES = {
  ring: mscclFile({ coll: 'allreduce', ngpus: 3, chunks: 3, buffers: [3, 0, 0] }, (gpu) =>
    round(
      gpu,
      ['s', 'rrs', 'rrcs', 'rcs', 'r'].map((type, step) => [type, at('i', gpu - (step % 3))]),
    ),
  ),
  // Each GPU parks its peers' chunks in scratch memory, and a third block adds them.
  pairs: mscclFile({ coll: 'reduce_scatter', ngpus: 3, chunks: 6, buffers: [6, 2, 4] }, (gpu) => [
    ...[1, 2].map((distance) => {
      const peer = (gpu + distance) % 3;
      const steps = [
        ['s', `i${2 * peer}`, 's0', { cnt: 2 }],
        ['r', 'i0', `s${2 * distance - 2}`, { cnt: 2 }],
      ];
      return { send: peer, recv: peer, steps };
    }),
    {
      steps: [
        ['cpy', `i${2 * gpu}`, 'o0', { cnt: 2 }],
        ['nop', 'i-1', 'o-1', { cnt: 0, after: [1, 1] }],
        ['re', 's0', 'o0', { cnt: 2, after: [0, 1] }],
        ['re', 's2', 'o0', { cnt: 2 }],
      ],
    },
  ]),
  gather: mscclFile({ coll: 'allgather', ngpus: 3, chunks: 3, buffers: [0, 3, 0] }, (gpu) =>
    round(
      gpu,
      ['s', 'rcs', 'r'].map((type, step) => [type, at('o', gpu - step)]),
    ),
  ),
  // Its root is GPU 1.
  chain: mscclFile({ coll: 'broadcast', ngpus: 3, chunks: 2, buffers: [2, 0, 0] }, (gpu) =>
    round(gpu, [[['r', 's', 'rcs'][gpu], 'i0', 'i0', { cnt: 2 }]]),
  ),
};
