import { existsSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { sum } from '@hccl/base';
import { readWorkloads } from '@hccl/workload';
import { inRepository } from '../support/index.js';
import { read, usOf } from '../support/workloads.js';

describe('AICB', () => {
  const HEADER = 'comm_type,comm_group,comm_group_size,msg_size,additional,_elapsed_time';
  const END = 'CommType.epoch_end,None,None,0,,None';
  const row = (type, group, size, bytes, additional = '') =>
    `CommType.${type},CommGroup.${group}_group,${size},${bytes},${additional},None`;
  const compute = (ns) => `CommType.computation,None,None,"((2, 3), (3, 4))",,${ns}`;
  const flat = [
    '[rank0 ~ rank3]',
    HEADER,
    row('broadcast', 'dp', 2, 8),
    END,
    compute(5000),
    row('all_gather', 'tp', 2, 64),
    row('all_reduce', 'dp', 2, 32),
    END,
  ].join('\n');
  const stages = (first, second) =>
    ['[ pp_stage0: [rank0] ]', HEADER, END, ...first, END, '[ pp_stage1: [rank1] ]', HEADER, END, ...second, END].join(
      '\n',
    );
  const transfer = (way) => row(way.startsWith('send') ? 'isend' : 'irecv', 'pp', 1, 2e6, way);

  test("the step is read without the set-up, in Megatron's order, however the file was saved", async () => {
    const workload = await read(flat);
    expect(workload.ops).toEqual([
      { computeUs: 5 },
      { collective: 'allGather', group: 'tp', bytes: 64 },
      { collective: 'allReduce', group: 'dp', bytes: 32 },
    ]);
    expect(Object.fromEntries(workload.groups)).toEqual({
      tp: [
        [0, 1],
        [2, 3],
      ],
      dp: [
        [0, 2],
        [1, 3],
      ],
    });
    const windows = `\ufeff${flat.replaceAll('\n', '\r\n')}\r\n\r\n`;
    for (const saved of [gzipSync(flat), windows, Buffer.from(windows, 'utf16le'), flat.replace(/^.*\n/, '')])
      expect(await read(saved)).toEqual(workload);
  });

  test('stages wait for each other', async () => {
    const workload = await read(
      stages(
        [compute(1e6), transfer('recv_next'), transfer('send_next')],
        [transfer('recv_prev'), compute(3e6), transfer('send_prev')],
      ),
    );
    expect(usOf(workload, '2x1')).toBeCloseTo(1000 + 2000 + 3000 + 2000, 0);
  });

  test.each([
    [flat.replace(',64,', ',None,'), 'line 6: msg_size is "None"'],
    [flat.replace('all_gather', 'shuffle'), 'line 6: "CommType.shuffle" is not a comm_type'],
    [flat.slice(0, -12), 'line 8 has 3 of the 6 columns'],
    [flat.replace('rank3', 'rank7'), 'line 7: its group has 2 ranks, where the rest of the file gives it 4'],
    [stages([transfer('send_prev')], []), 'line 4: this isend has no peer'],
    [stages([transfer('send_next')], []), /deadlock: a peer never makes the send .* at line 4/],
    [
      stages(
        [transfer('recv_next'), compute(1), transfer('send_next')],
        [transfer('recv_prev'), compute(1), transfer('send_prev')],
      ),
      /would deadlock: .*line 4 and line 13 waits for .*line 6 and line 11/,
    ],
  ])('a fault is refused with its line: %#', (text, message) => expect(read(text)).rejects.toThrow(message));
});

describe('SimAI', () => {
  const text = [
    'HYBRID_TRANSFORMER_FWD_IN_BCKWD\tmodel_parallel_NPU_group: 2 ep: 2',
    '2',
    'first\t-1\t1000\tALLREDUCE\t16\t2000\tNONE\t0\t3000\tALLREDUCE\t32\t100',
    'second -1 0 ALLTOALL_EP 48 0 NONE 0 0 REDUCESCATTER_DP_EP 64 100',
  ].join('\n');

  test('rows run forwards and then backwards, and gradients aside', async () => {
    const { ops, groups } = await read(text, 8);
    expect(ops.map((op) => op.computeUs ?? `${op.collective} ${op.group} ${op.bytes} ${op.stream ?? ''}`)).toEqual([
      1,
      'allReduce tp 16 ',
      'allToAll ep 48 ',
      'reduceScatter dp_ep 64 gradients',
      2,
      3,
      'allReduce dp 32 gradients',
    ]);
    expect([groups.get('ep')[0], groups.get('dp_ep')[0], groups.get('dp')[0]]).toEqual([
      [0, 2],
      [0, 4],
      [0, 2, 4, 6],
    ]);
  });

  test.each([
    [text, undefined, 'does not say how many ranks'],
    [text, 6, 'TP 2, EP 2 and PP 1 do not fit 6 ranks'],
    [text.replace(/\nsecond.*/, ''), 8, 'the number of rows, which is 1'],
    [text.replace('ALLTOALL', 'SHUFFLE'), 8, 'line 4: "SHUFFLE_EP" is not one of'],
  ])('a fault is refused: %#', (content, ranks, message) => expect(read(content, ranks)).rejects.toThrow(message));
});

const SAMPLES = inRepository('../shared/workloads/');

test.skipIf(!existsSync(SAMPLES)).each([
  [
    'kineto/nccl_data.json.gz',
    2,
    21,
    3 * (212_480 + 424 + 4 * (2_049_000 + 7_875_584 + 6_563_840 + 6_637_568 + 2_431_040)),
  ],
  [
    'aicb-csv/L7B-M1-C04_Llama7B_megatron_tp2_pp1_mbs1.csv',
    128,
    140,
    130 * 2 ** 24 + 15_550_046_208 + 40 + 17_408 + 3 * 8192 + 8,
  ],
  ['aicb-csv/L65B-M1-C05_Llama65B_megatron_tp2_pp8_mbs1.csv.gz', 128],
  ['simai-text/L7B-M1-C04_Llama7B_megatron_tp2_pp1_mbs1_A100.txt', 128, 142],
])('the published %s is read', async (file, ranks, count, bytes) => {
  const [{ workload }] = await readWorkloads([SAMPLES + file], ranks);
  const calls = workload.ops.filter((op) => op.collective);
  expect(workload.ranks).toBe(ranks);
  if (count) expect(calls.length).toBe(count);
  else expect(workload.ops.filter((op) => op.send).length).toBe(7 * 2 * 8);
  if (bytes) expect(sum(calls.map((op) => op.bytes))).toBe(bytes);
});
