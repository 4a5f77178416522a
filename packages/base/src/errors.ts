// The one class of error that users see, and its form as plain data.
import { fileURLToPath } from 'node:url';

export type HcclErrorCode =
  | 'HCCL_E_PARA'
  | 'HCCL_E_PTR'
  | 'HCCL_E_INTERNAL'
  | 'HCCL_E_NOT_SUPPORT'
  | 'HCCL_E_NOT_FOUND'
  | 'HCCL_E_UNAVAIL'
  | 'HCCL_E_TIMEOUT'
  | 'HCCL_E_RUNTIME'
  | 'HCCL_E_REMOTE'
  | 'HCCL_E_OOM';

export interface ErrorDetails {
  diagnostic?: string;
  ranks?: readonly number[];
  fatal?: boolean;
}

/** An error as plain data, which can cross threads and sockets. */
export interface ErrorRecord extends ErrorDetails {
  code: HcclErrorCode;
  message: string;
}

export class HcclError extends Error {
  override readonly name: string = 'HcclError';
  readonly code: HcclErrorCode;
  /** HCCL's printed diagnostic, such as `EI0005`, where it has one. */
  readonly diagnostic: string | undefined;
  /** The world ranks at fault. */
  readonly ranks: number[];
  /** After a fatal error only `shrink`, `destroy` and `abort` work. */
  readonly fatal: boolean;

  constructor(code: HcclErrorCode, message: string, details: ErrorDetails = {}) {
    super(message);
    this.code = code;
    this.diagnostic = details.diagnostic;
    this.ranks = [...(details.ranks ?? [])];
    this.fatal = details.fatal ?? false;
  }
}

export const badArgument = (message: string): HcclError =>
  new HcclError('HCCL_E_PARA', message, { diagnostic: 'EI0003' });

export const badSetting = (message: string): HcclError =>
  new HcclError('HCCL_E_PARA', message, { diagnostic: 'EI0001' });

const OWN_DIRECTORY = new URL('.', import.meta.url).pathname;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The frames of a stack that are neither ours nor Node's. */
function usersFrames(stack: string = ''): string[] {
  const isOurs = (frame: string): boolean =>
    frame.includes(OWN_DIRECTORY) || /\bnode:internal|<anonymous>\)$/.test(frame);
  return stack.split('\n').filter((line) => /^\s+at /.test(line) && !isOurs(line));
}

/** The message of what a user's code has thrown, with the frames that say where. */
export const messageWithFrames = (error: unknown): string =>
  [messageOf(error), ...usersFrames(error instanceof Error ? error.stack : '')].join('\n');

/** Enough to get past a composition of built-in algorithms that a plug-in has called. */
const FRAMES_SEARCHED = 40;

function stackHere(): string | undefined {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = FRAMES_SEARCHED;
  const { stack } = new Error();
  Error.stackTraceLimit = stackTraceLimit;
  return stack;
}

/** The file and line of the user's code that has led to an error or, with none, to this call. */
export function usersLine(error?: unknown): string | undefined {
  const [frame = ''] = usersFrames(error instanceof Error ? error.stack : stackHere());
  const [, file, line] = /((?:file:\/\/)?\/.*?)(?:\?.*)?:(\d+):\d+\)?$/.exec(frame) ?? [];
  return file && `${file.startsWith('file:') ? fileURLToPath(file) : file}:${line}`;
}

export const systemCode = (error: unknown): string | undefined => (error as { code?: string } | undefined)?.code;

/** Whether a system call failed, which is no bug of ours, and needs no stack to explain it. */
export const isSystemError = (error: unknown): boolean =>
  (error as { syscall?: string } | undefined)?.syscall !== undefined;

export function toRecord(error: unknown): ErrorRecord {
  if (!(error instanceof HcclError)) {
    return { code: 'HCCL_E_INTERNAL', message: (error as Error | undefined)?.stack ?? String(error), fatal: true };
  }
  const { code, message, diagnostic, ranks, fatal } = error;
  return { code, message, diagnostic, ranks, fatal };
}

export const fromRecord = (record: ErrorRecord): HcclError => new HcclError(record.code, record.message, record);
