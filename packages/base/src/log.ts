// The ranks' log: JSON lines on stderr, written by pino.
import { createRequire } from 'node:module';
import type { Logger } from 'pino';

export const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** CANN's numbers and names for levels. */
const CANN_LEVELS = new Map<string, LogLevel>([
  ['0', 'debug'],
  ['1', 'info'],
  ['2', 'warn'],
  ['3', 'error'],
  ['4', 'silent'],
  ['warning', 'warn'],
  ['null', 'silent'],
]);

export function parseLogLevel(text: string): LogLevel | undefined {
  const word = text.toLowerCase();
  return LOG_LEVELS.find((level) => level === word) ?? CANN_LEVELS.get(word);
}

let logger: Logger | undefined;

// Loading pino costs a third of a rank's start, and most ranks never log.
function open(): Logger {
  const pino = createRequire(import.meta.url)('pino') as typeof import('pino');
  const formatters = { level: (level: string): object => ({ level }) };
  const options = { level: 'trace', base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters };
  // Synchronous, or a failing rank's last words are lost.
  return pino(options, pino.destination({ fd: 2, sync: true }));
}

export type Log = (level: Exclude<LogLevel, 'silent'>, message: string) => void;

/** Where the lines of a rank's log go. */
export type LogSink = (level: Exclude<LogLevel, 'silent'>, rank: number, message: string) => void;

export const logToStderr: LogSink = (level, rank, message) => {
  try {
    logger ??= open();
    logger[level]({ rank }, message);
  } catch {
    // No descriptor is left to load pino with, or the disk is full. A lost line must not end the job.
  }
};

export function createLog(sink: LogSink, threshold: LogLevel, rank: number): Log {
  return (level, message) => {
    if (LOG_LEVELS.indexOf(level) >= LOG_LEVELS.indexOf(threshold)) sink(level, rank, message);
  };
}
