import { resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { badArgument, badSetting, LOG_LEVELS, type LogLevel, parseLogLevel, show } from '@hccl/base';
import { type Fabric, loadFabric } from '@hccl/fabric';
import { type AlgoSetting, parseAlgoSetting } from './algo-setting.js';
import { type Environment, variable } from './launchers.js';

/** Each of these outranks its environment variable. */
export interface SettingOptions {
  /** `host:port` at which rank 0 listens (`HCCL_ROOT`). */
  rootAddress?: string;
  /** The job's shared secret (`HCCL_TOKEN`). */
  token?: string;
  /** A preset, a file's path, or an object shaped like the file (`HCCL_FABRIC`). */
  fabric?: string | object;
  /** How many times slower than the fabric the links really run (`HCCL_DILATION`). */
  dilation?: number;
  /** One of our names, or HCCL's own grammar (`HCCL_ALGO`). */
  algorithm?: string;
  deterministic?: boolean | 'strict';
  bufferSizeMiB?: number;
  connectTimeoutMs?: number;
  /** 0 is never. */
  execTimeoutMs?: number;
  heartbeatTimeoutMs?: number;
  /** Modules whose default export is an algorithm (`HCCL_PLUGINS`). */
  plugins?: readonly (string | URL)[];
  logLevel?: LogLevel;
}

export interface Settings {
  rootAddress: string | undefined;
  token: string;
  fabric: Fabric;
  dilation: number;
  algorithm: AlgoSetting;
  /** As it was given. */
  algorithmText: string;
  deterministic: boolean | 'strict';
  bufferSizeMiB: number;
  /** Infinity for never, as are the next two. */
  connectTimeoutMs: number;
  execTimeoutMs: number;
  heartbeatTimeoutMs: number;
  /** File URLs. */
  plugins: string[];
  logLevel: LogLevel;
  jobId: string;
  warnings: string[];
}

export const VARIABLES: Readonly<Record<keyof SettingOptions, string>> = {
  rootAddress: 'HCCL_ROOT',
  token: 'HCCL_TOKEN',
  fabric: 'HCCL_FABRIC',
  dilation: 'HCCL_DILATION',
  algorithm: 'HCCL_ALGO',
  deterministic: 'HCCL_DETERMINISTIC',
  bufferSizeMiB: 'HCCL_BUFFSIZE',
  connectTimeoutMs: 'HCCL_CONNECT_TIMEOUT',
  execTimeoutMs: 'HCCL_EXEC_TIMEOUT',
  heartbeatTimeoutMs: 'HCCL_HEARTBEAT_TIMEOUT',
  plugins: 'HCCL_PLUGINS',
  logLevel: 'HCCL_LOG_LEVEL',
};

/** A module given as a path or a URL, as a URL. */
export function moduleUrl(module: string | URL): string {
  if (module instanceof URL) return module.href;
  if (typeof module !== 'string' || module === '') throw badArgument(`${show(module)} is not a module's path or URL`);
  return /^(file|data):/.test(module) ? module : pathToFileURL(resolve(module)).href;
}

export const pathOf = (file: string | URL): string =>
  file instanceof URL || file.startsWith('file:') ? fileURLToPath(file) : file;

const toNumber = (text: string): number => (/^(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text) : NaN);
const isText = (value: unknown): boolean => typeof value === 'string';
const asIs = (text: string): string => text;

/** By the numbers that HCCL's C interface gives them. */
export const DETERMINISTIC_MODES = [false, true, 'strict'] as const;

/** The number of a mode that is given by name or by number; -1 if it is neither. */
export const parseDeterministic = (text: string): number =>
  DETERMINISTIC_MODES.findIndex((mode, number) => [String(mode), String(number)].includes(text.toLowerCase()));

export function readSettings(options: SettingOptions, env: Environment): Settings {
  function read<K extends keyof SettingOptions>(
    key: K,
    expected: string,
    accept: (value: never) => boolean,
    parse: (text: string) => unknown,
  ): SettingOptions[K] {
    const given = options[key] ?? undefined;
    const text = variable(env, VARIABLES[key]);
    const value = given ?? (text === undefined ? undefined : parse(text));
    if (value === undefined || accept(value as never)) return value as SettingOptions[K];
    const name = given === undefined ? VARIABLES[key] : `the option ${key}`;
    throw badSetting(`${name} is ${key === 'token' ? 'not text' : show(given ?? text)}, but must be ${expected}`);
  }
  const timeout = (key: 'connectTimeoutMs' | 'execTimeoutMs' | 'heartbeatTimeoutMs', fallback: number): number => {
    const accept = (ms: number): boolean => typeof ms === 'number' && ms >= 0;
    return (
      (read(key, 'a time from 0, where 0 is never', accept, (text) => toNumber(text) * 1000) ?? fallback) || Infinity
    );
  };
  const warnings: string[] = [];
  const isFabric = (value: unknown): boolean => isText(value) || typeof value === 'object';
  const given = read('fabric', 'a preset, a path or an object', isFabric, asIs);
  const fabric = loadFabric(given instanceof URL ? pathOf(given) : given);
  const dilation = read('dilation', 'a number above 0', (k: number) => Number.isFinite(k) && k > 0, toNumber) ?? 1;
  const isMode = (value: unknown): boolean => DETERMINISTIC_MODES.some((mode) => mode === value);
  // HCCL itself ignores this variable, so no value of it stops a job.
  const toLevel = (text: string): LogLevel | undefined => {
    const level = parseLogLevel(text);
    if (!level) warnings.push(`HCCL_LOG_LEVEL is ${show(text)}, which is ignored; there are ${LOG_LEVELS.join(', ')}`);
    return level;
  };
  const algorithmText = read('algorithm', 'text', isText, asIs) ?? '';
  const isSize = (size: number): boolean => Number.isSafeInteger(size) && size >= 1;
  const isLevel = (level: LogLevel): boolean => LOG_LEVELS.includes(level);
  const paths = (text: string): string[] =>
    text
      .split(',')
      .map((path) => path.trim())
      .filter(Boolean);
  return {
    rootAddress: read('rootAddress', 'host:port', isText, asIs),
    token: read('token', 'text', isText, asIs) ?? '',
    fabric,
    dilation: fabric.paced ? dilation : 1,
    algorithm: parseAlgoSetting(algorithmText, (warning) => warnings.push(warning)),
    algorithmText,
    deterministic:
      read(
        'deterministic',
        'false, true or strict',
        isMode,
        (text) => DETERMINISTIC_MODES[parseDeterministic(text)] ?? text,
      ) ?? false,
    bufferSizeMiB: read('bufferSizeMiB', 'a whole number of MiB from 1', isSize, toNumber) ?? 200,
    connectTimeoutMs: timeout('connectTimeoutMs', 120_000),
    execTimeoutMs: timeout('execTimeoutMs', 1_836_000),
    heartbeatTimeoutMs: timeout('heartbeatTimeoutMs', 30_000),
    plugins: (read('plugins', 'a list of modules', Array.isArray, paths) ?? []).map(moduleUrl),
    logLevel: read('logLevel', `one of ${LOG_LEVELS.join(', ')}`, isLevel, toLevel) ?? 'warn',
    jobId: variable(env, 'JOB_ID') ?? '',
    warnings,
  };
}

/** A call runs in rounds of at most this many bytes. */
export const roundBytesOf = (settings: Settings): number => Math.min(64, settings.bufferSizeMiB) * 2 ** 20;

/** Refuses a misspelt option, which would otherwise be ignored in silence. */
export function checkOptions(options: unknown, known: ReadonlySet<string>, what: string): void {
  if (typeof options !== 'object' || options === null || ArrayBuffer.isView(options) || Array.isArray(options)) {
    throw badArgument(`${what}: the options are ${show(options)}, but must be an object`);
  }
  for (const key in options) {
    if (!known.has(key))
      throw badArgument(`${what}: ${show(key)} is not an option; there are ${[...known].join(', ')}`);
  }
}
