import { existsSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { sum } from '@hccl/base';
import { readWorkloads } from '@hccl/workload';
import { inRepository, scratch } from '../support/index.js';
import { PLAIN_FABRIC, stepOf } from '../support/workloads.js';

async function read(contents, ranks) {
  const files = Object.fromEntries([contents].flat().map((content, i) => [`file${i}`, content]));
  const [{ workload }] = await readWorkloads(Object.keys(files).map(scratch(files)), ranks);
  return workload;
}
const usOf = (workload, shape) => 1000 * stepOf(workload, { shape, fabric: PLAIN_FABRIC }).ms;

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

describe('PyTorch profiler', () => {
  const kernel = (ts, dur, correlation) => ({ cat: 'kernel', name: 'gemm', ts, dur, args: { stream: 7, correlation } });
  const nccl = (ts, dur, correlation, name, members, more) => ({
    cat: 'kernel',
    name: 'ncclDevKernel',
    ts,
    dur,
    args: {
      stream: 20,
      correlation,
      'Collective name': name,
      'In msg nelems': 1e6,
      'Out msg nelems': 1e6,
      dtype: 'BFloat16',
      'Group size': members.length,
      'Process Group Name': '1',
      'Process Group Ranks': JSON.stringify(members),
      ...more,
    },
  });
  const trace = (rank, size, traceEvents) =>
    JSON.stringify({ schemaVersion: 1, traceEvents, distributedInfo: { rank, world_size: size } });

  test("a call that was waited for loses the old network's time, and one trace stands for all", async () => {
    const copy = { ...nccl(0, 1, 2, 'allreduce', [0, 2]), cat: 'cpu_op' };
    const workload = await read(
      trace(0, 4, [kernel(0, 1000, 1), copy, nccl(1000, 9000, 2, 'allreduce', [0, 2]), kernel(10_000, 500, 3)]),
    );
    expect([...workload.groups.values()]).toEqual([
      [
        [0, 2],
        [1, 3],
      ],
    ]);
    expect(usOf(workload, '2x2')).toBeCloseTo(1000 + 2000 + 500, 0);
    expect(workload.assumptions.join()).toMatch('rank 0 stands for all 4 ranks');
  });

  test('calls that overlapped compute still do, from when their inputs were ready', async () => {
    const events = [
      kernel(0, 1000, 1),
      nccl(1000, 9000, 2, 'allreduce', [0, 1]),
      kernel(1000, 2500, 3),
      nccl(10_000, 9000, 4, 'allreduce', [0, 1]),
      kernel(3500, 500, 5),
      kernel(19_000, 300, 6),
    ];
    expect(usOf(await read(trace(0, 2, events)), '2x1')).toBeCloseTo(1000 + 2500 + 2000 + 300, 0);
  });

  test('the traces of two stages meet in their sends', async () => {
    const first = trace(0, 4, [kernel(0, 1000, 1), nccl(1000, 50, 2, 'send', [0, 2], { 'Dst Rank': 2 })]);
    const second = trace(2, 4, [nccl(0, 1050, 1, 'recv', [0, 2], { 'Src Rank': 0 }), kernel(1050, 700, 2)]);
    const workload = await read([second, first]);
    expect(workload.ops.find((op) => op.send).send).toEqual([
      [0, 2],
      [1, 3],
    ]);
    expect(usOf(workload, '2x2')).toBeCloseTo(1000 + 2000 + 700, 0);
    await expect(read(first)).rejects.toThrow('has rank 2 as its peer, for which no trace stands');
  });

  test.each([
    ['BFloat16', 'AllReduce_PreMulSum_bf16_RING_LL', { dtype: 'bf16', op: 'avg', bytes: 2e6 }],
    ['Long', 'AllReduce_RING_LL_Max_int64_t', { dtype: 'int64', op: 'max', bytes: 8e6 }],
    ['ComplexFloat', 'AllReduce_Sum_f32_RING_LL', { dtype: 'fp32', op: undefined, bytes: 8e6 }],
    ['Float8_e4m3fn', 'Generic', { dtype: 'uint8', op: undefined, bytes: 1e6 }],
  ])('a call of %s in the kernel %s has its type and op', async (dtype, name, data) => {
    const event = { ...nccl(0, 5, 1, 'allreduce', [0, 1], { dtype }), name: `ncclDevKernel_${name}` };
    expect((await read(trace(0, 2, [event]))).ops[0]).toMatchObject(data);
  });

  test('splits become the rows of a matrix', async () => {
    const of = (rank, splits) => trace(rank, 2, [nccl(0, 5, 1, 'all_to_allv', [0, 1], { 'In split size': splits })]);
    expect((await read([of(0, '[1, 3]'), of(1, '[4, 4]')])).ops[0].matrix).toEqual([
      [5e5, 15e5],
      [1e6, 1e6],
    ]);
    expect((await read(of(0, '[1, 3]'))).ops[0].matrix).toEqual([
      [5e5, 15e5],
      [15e5, 5e5],
    ]);
  });

  const whole = trace(0, 4, [nccl(5, 1, 1, 'allreduce', [0, 1, 2, 3])]);
  test.each([
    [whole.slice(0, -30), 'cut off'],
    [gzipSync(whole).subarray(0, -20), 'unexpected end of file'],
    [[whole, whole], 'it is of rank 0, and so is'],
    [[whole, whole.replace('"rank":0', '"rank":1').replace('BFloat16', 'Float')], 'does not match'],
    [trace(0, 4, [kernel(0, 1, 1)]), 'no NCCL kernels'],
    [trace(0, 4, [{ ...kernel(5, 1, 1), name: 'ncclKernel_SendRecv' }]), 'at ts 5 of rank 0 has no size or group'],
    [trace(0, 4, [nccl(5, 1, 1, 'send', [0, 1, 2, 3])]), 'a send with no peer'],
    ['{"step": {"collective": {"hcom": {"Communication Time Info": {}}}}}', "Ascend's communication.json"],
    ['hello', 'not a workload of ours'],
  ])('a fault is refused: %#', (content, message) => expect(read(content)).rejects.toThrow(message));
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
