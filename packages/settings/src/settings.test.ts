import { hostname } from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { allowedPorts, rootAddress } from './addresses.js';
import { parseAlgoSetting } from './algo-setting.js';
import { launchedRank } from './launchers.js';
import { readSettings } from './settings.js';

test('options outrank variables, and variables the defaults', () => {
  const env = {
    HCCL_DILATION: '5',
    HCCL_EXEC_TIMEOUT: '0',
    HCCL_CONNECT_TIMEOUT: '0.5',
    HCCL_DETERMINISTIC: 'STRICT',
    HCCL_ALGO: '',
    HCCL_POLL: '0',
  };
  expect(readSettings({ dilation: 7 }, env)).toMatchObject({
    dilation: 7,
    execTimeoutMs: Infinity,
    connectTimeoutMs: 500,
    heartbeatTimeoutMs: 30_000,
    deterministic: 'strict',
    poll: false,
  });
});

test.each([
  'HCCL_DILATION',
  'HCCL_BUFFSIZE',
  'HCCL_EXEC_TIMEOUT',
  'HCCL_DETERMINISTIC',
  'HCCL_POLL',
  'HCCL_FULL_PACING',
])('a bad %s is named', (name) => {
  expect(() => readSettings({}, { [name]: '-1' })).toThrow(`${name} is "-1"`);
});

test("HCCL_ALGO takes HCCL's grammar", () => {
  const warnings = [];
  const parse = (text) => parseAlgoSetting(text, (warning) => warnings.push(warning));
  expect(parse(' level1:H-D_R ; level0:NA ').levels).toEqual({ '*': [undefined, 'rhd', undefined] });
  expect(parse('broadcast=level1:NHR_V1/allreduce=level0:fullmesh;level2:NB').levels).toEqual({
    broadcast: [undefined, 'nhr', undefined],
    allreduce: ['mesh', undefined, 'nb'],
  });
  expect(warnings).toEqual(['HCCL_ALGO: NHR_V1 runs as nhr']);
  const wrong = [
    'level1:nhr',
    'level1:ring;level1:NB',
    'level1:ring;',
    '/allreduce=level1:ring',
    'level1:ring/reduce=level1:ring',
    'level1:ring/level2:NB',
    'reduce=level0:null',
    'others=level1:ring',
    'level4:ring',
  ];
  for (const text of wrong) expect(() => parse(text), text).toThrow(/^HCCL_ALGO is/);
});

test('HCCL_ALGO takes the newer grammar of executors and templates', () => {
  const parse = (text) => parseAlgoSetting(text, () => {}).levels;
  expect(parse('sequence{mesh,nhr}')).toEqual({ '*': ['mesh', 'nhr', undefined] });
  expect(parse('sole{nhr}; allreduce:sequence{mesh,nhr}')).toEqual({
    '*': ['nhr', 'nhr', 'nhr'],
    allreduce: ['mesh', 'nhr', undefined],
  });
  for (const text of ['sequence{mesh,tree}', 'serial{mesh}', 'allreduse:sole{mesh}'])
    expect(() => parse(text), text).toThrow(/^HCCL_ALGO is/);
  expect(() => parse('sequence{mesh')).toThrow(/braces/);
});

test.each([
  [{ HCCL_LOG_LEVEL: '0' }, { logLevel: 'debug' }],
  [{ HCCL_LOG_LEVEL: 'WARNING' }, { logLevel: 'warn' }],
  [{ HCCL_LOG_LEVEL: 'loud' }, { logLevel: 'warn', warnings: [expect.stringMatching(/HCCL_LOG_LEVEL/)] }],
  [{ HCCL_DETERMINISTIC: '1' }, { deterministic: true }],
  [{ HCCL_DETERMINISTIC: '2' }, { deterministic: 'strict' }],
])('%j, as scripts for real HCCL set it, is understood', (env, settings) => {
  expect(readSettings({}, env)).toMatchObject(settings);
});

test('any HCCL_ALGO gives a setting or a clear error', () => {
  const word = fc.oneof(
    fc.constantFrom(
      'level0',
      'level1',
      ':',
      ';',
      '=',
      '/',
      'NA',
      'ring',
      'allreduce',
      '__proto__',
      'sole{',
      'mesh',
      ',',
      '}',
      'not(',
      ')',
    ),
    fc.string({ maxLength: 2 }),
  );
  const check = (words) => {
    try {
      expect(parseAlgoSetting(words.join(''), () => {})).toHaveProperty('levels');
    } catch (error) {
      expect(error).toMatchObject({ code: 'HCCL_E_PARA', diagnostic: 'EI0001' });
    }
  };
  fc.assert(fc.property(fc.array(word), check), { seed: 2, numRuns: 5000 });
});

test("the rank comes from the innermost launcher, with that launcher's size", () => {
  const slurm = { SLURM_JOB_ID: '1', SLURM_PROCID: '1', SLURM_NTASKS: '9', SLURM_STEP_NUM_TASKS: '2' };
  expect(launchedRank(slurm)).toMatchObject({ rank: 1, size: 2 });
  expect(launchedRank({ ...slurm, RANK: '5', WORLD_SIZE: '8' })).toMatchObject({ rank: 5, size: 8 });
  expect(launchedRank({ ...slurm, RANK_ID: '3' })).toMatchObject({ rank: 3, size: undefined });
  expect(launchedRank({ SLURM_JOB_ID: '1', SLURM_PROCID: '0', SLURM_NTASKS: '9' })).toBeUndefined();
  expect(launchedRank({ SLURM_PROCID: '0', SLURM_NTASKS: '4', SLURM_STEP_ID: '-5' })).toBeUndefined();
});

test("a heterogeneous step's root is in its first component, not on the first node by name", () => {
  const step = { SLURM_STEP_NODELIST: 'cpu[1-2],gpu[07-09]', SLURM_JOB_NODELIST_HET_GROUP_0: 'gpu[08-09]' };
  expect(rootAddress(step, undefined, 0).host).toBe('gpu08');
  expect(rootAddress({ ...step, SLURM_STEP_NODELIST: 'cpu[1-2]' }, undefined, 0).host).toBe('cpu1');
});

test('the root address follows the documented order', () => {
  const table = (own) => [
    { server: 'first', hostIp: '198.18.0.1' },
    { server: own, hostIp: '198.18.0.2' },
  ];
  const torch = { MASTER_ADDR: 'm', MASTER_PORT: '100' };
  expect(rootAddress(torch, '[::1]:7', 0)).toEqual({ host: '::1', port: 7 });
  expect(rootAddress({ ...torch, TORCHELASTIC_USE_AGENT_STORE: 'True' }, undefined, 0)).toEqual({
    host: 'm',
    port: 101,
  });
  expect(rootAddress({ SLURM_STEP_NODELIST: 'r[2,4]n[03-05],x', HCCL_IF_BASE_PORT: '5000' }, undefined, 0)).toEqual({
    host: 'r2n03',
    port: 5000,
  });
  expect(rootAddress({}, undefined, 1, table(hostname()))).toEqual({ host: 'first', port: 29600 });
  expect(rootAddress({}, undefined, 1, table('elsewhere')).host).toBe('127.0.0.1');
});

test('srun is the launcher under --mpi=pmi2, and a launcher names its job unless JOB_ID does', () => {
  const slurm = {
    SLURM_PROCID: '1',
    SLURM_STEP_NUM_TASKS: '2',
    SLURM_STEP_NUM_NODES: '1',
    SLURM_JOB_ID: '7',
    SLURM_STEP_ID: '0',
  };
  const pmi2 = { ...slurm, PMI_RANK: '1', PMI_SIZE: '2', SLURM_STEP_NODELIST: 'node1' };
  expect(rootAddress(pmi2, undefined, 1).host).toBe('127.0.0.1');
  expect(readSettings({}, pmi2).launchId).toBe('7.0');
  expect(readSettings({}, { ...pmi2, JOB_ID: 'mine' }).launchId).toBe('');
  expect(readSettings({}, { ...slurm, RANK_ID: '0' }).launchId).toBe('');
});

test("torchrun's jobs differ by their port, and a wrapper's by its launcher's name", () => {
  const idOf = (env) => readSettings({}, { RANK: '0', WORLD_SIZE: '2', ...env }).launchId;
  const [a, b] = ['29500', '29501'].map((MASTER_PORT) => idOf({ TORCHELASTIC_RUN_ID: 'none', MASTER_PORT }));
  expect(a).not.toBe(b);
  const step = { SLURM_PROCID: '0', SLURM_JOB_ID: '7', SLURM_STEP_ID: '1' };
  expect(['2', '1'].map((SLURM_STEP_NUM_TASKS) => idOf({ ...step, SLURM_STEP_NUM_TASKS }))).toEqual(['7.1', '']);
});

test('ports may be listed with ranges', () => {
  expect(allowedPorts({ HCCL_HOST_SOCKET_PORT_RANGE: '7,10-12' })).toEqual([7, 10, 11, 12]);
});

test("a mistyped variable gets a warning, and HCCL's own do not", () => {
  const env = { HCCL_TSL: '1', HCCL_RDMA_TIMEOUT: '20', HCCL_OP_EXPANSION_MODE: 'AIV', HCCL_NODE: 'node' };
  expect(readSettings({}, env).warnings).toEqual(['HCCL_TSL is ignored (did you mean HCCL_TLS?)']);
});
