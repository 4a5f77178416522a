import { chmodSync, mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { givenToken, securityFor } from './security.js';

const [NEAR, FAR] = ['127.0.0.1', 'example'].map((host) => ({ host, port: 1 }));
let folder;

beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), 'hccl-test-'));
  vi.stubEnv('HOME', folder);
  vi.stubEnv('TMPDIR', folder);
});
afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(folder, { recursive: true });
});

test('beyond loopback a job needs a token and is encrypted, unless it says otherwise', () => {
  expect(() => securityFor(FAR, undefined, {}, {})).toThrow(/HCCL_TOKEN.*HCCL_INSECURE/);
  expect(securityFor(FAR, 'secret', {}, {})).toEqual({ token: 'secret', tls: true });
  expect(securityFor(FAR, 'secret', { tls: false }, {})).toEqual({ token: 'secret', tls: false });
  expect(securityFor(FAR, undefined, {}, { HCCL_INSECURE: '1' })).toEqual({ token: '', tls: false });
  expect(securityFor(NEAR, 'secret', {}, {})).toEqual({ token: 'secret', tls: false });
});

test("on loopback the token is this user's own, from a file that nobody else can read", () => {
  const file = join(folder, '.hccl-node', 'token');
  const { token } = securityFor(NEAR, undefined, {}, {});
  expect(token).toMatch(/^[\w-]{32}$/);
  expect([readFileSync(file, 'utf8').trim(), statSync(file).mode & 0o777]).toEqual([token, 0o600]);
  expect(securityFor(NEAR, undefined, {}, {}).token).toBe(token);

  chmodSync(file, 0o644);
  expect(securityFor(NEAR, undefined, {}, {}).token).not.toBe(token);
  chmodSync(join(folder, `hccl-node-${process.geteuid()}.token`), 0o644);
  expect(() => securityFor(NEAR, undefined, {}, {})).toThrow('only this user can read');
});

test('HCCL_TOKEN_FILE is made by the first to need it, and HCCL_TOKEN outranks it', () => {
  const env = { HCCL_TOKEN_FILE: join(folder, 'shared', 'token') };
  expect(givenToken({}, env)).toBe(givenToken({}, env));
  expect(givenToken({}, env)).toHaveLength(32);
  expect(givenToken({}, { ...env, HCCL_TOKEN: 'mine' })).toBe('mine');
  expect(() => givenToken({}, { HCCL_TOKEN_FILE: folder })).toThrow('HCCL_TOKEN_FILE can be neither read nor made');
});
