// HCCL's configuration: that of one communicator, and that of the process.
import { DETERMINISTIC_MODES, parseDeterministic, type SettingOptions, variable } from '@hccl/settings';
import { badArgument, HcclError, show } from '@hccl/base';
import { present } from './arguments.js';
import { HCCL_COMM_CONFIG_COMM_NAME, HCCL_DETERMINISTIC, type HcclConfig } from './enums.js';

const UNSET = 0xffffffff;

const DEFAULTS = {
  hcclBufferSize: UNSET,
  hcclDeterministic: UNSET,
  hcclCommName: '',
  hcclUdi: '',
  hcclOpExpansionMode: 0,
  hcclRdmaTrafficClass: UNSET,
  hcclRdmaServiceLevel: UNSET,
  hcclWorldRankID: 0,
  hcclJobID: 0,
  aclGraphZeroCopyEnable: 0,
  hcclExecTimeOut: UNSET,
  hcclAlgo: '',
  hcclRetryEnable: '',
  hcclRetryParams: '',
  hcclBufferName: '',
  hcclQos: UNSET,
  hcclSymWinMaxMemSizePerRank: 16,
  hcclChannelSqDepth: UNSET,
};

/** The buffer size, determinism, name, timeout and algorithm take effect. The other fields tune hardware. */
export type HcclCommConfig = typeof DEFAULTS;

/** Fills in the defaults, and gives the config back; with no argument, a new one. */
export const HcclCommConfigInit = (config: Partial<HcclCommConfig> = {}): HcclCommConfig =>
  Object.assign(present('HcclCommConfigInit', 'config', config), DEFAULTS);

/**
 * Every field whose capability constant is below this number takes effect. The next one tunes hardware, so the number
 * cannot also vouch for the timeout and the algorithm.
 */
export const HcclGetCommConfigCapability = (): number => HCCL_COMM_CONFIG_COMM_NAME + 1;

let deterministic: number | undefined;

function checkMode(what: string, mode: unknown): number {
  if (mode === 0 || mode === 1 || mode === 2) return mode;
  throw badArgument(`${what} is ${show(mode)}, but must be 0 (off), 1 (on) or 2 (strict)`);
}

function checkKey(what: string, key: number): void {
  if (key !== HCCL_DETERMINISTIC)
    throw new HcclError('HCCL_E_PARA', `${what}: the only key is HCCL_DETERMINISTIC, not ${show(key)}`);
}

/** Holds for communicators that are made afterwards. */
export function HcclSetConfig(config: HcclConfig, value: number | { value: number }): void {
  checkKey('HcclSetConfig', config);
  deterministic = checkMode('HcclSetConfig: the value', typeof value === 'object' ? value?.value : value);
}

export function HcclGetConfig(config: HcclConfig): number {
  checkKey('HcclGetConfig', config);
  return deterministic ?? Math.max(0, parseDeterministic(variable(process.env, 'HCCL_DETERMINISTIC') ?? ''));
}

/** The settings that a config sets, which outrank their variables. */
export function settingsOf(what: string, config: Partial<HcclCommConfig>): SettingOptions {
  const unknown = Object.keys(config).find((key) => !(key in DEFAULTS));
  if (unknown) throw badArgument(`${what}: ${show(unknown)} is not a field of HcclCommConfig`);
  const { hcclBufferSize, hcclDeterministic, hcclExecTimeOut, hcclAlgo } = { ...DEFAULTS, ...config };
  const mode = hcclDeterministic === UNSET ? deterministic : checkMode(`${what}: hcclDeterministic`, hcclDeterministic);
  return {
    ...(hcclBufferSize !== UNSET && { bufferSizeMiB: hcclBufferSize }),
    ...(mode !== undefined && { deterministic: DETERMINISTIC_MODES[mode] }),
    ...(hcclExecTimeOut !== UNSET && hcclExecTimeOut !== -1 && { execTimeoutMs: 1000 * hcclExecTimeOut }),
    ...(hcclAlgo !== '' && { algorithm: hcclAlgo }),
  };
}
