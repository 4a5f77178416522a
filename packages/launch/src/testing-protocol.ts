// What the test harness and its ranks say to each other, over Node's IPC channel.
import type { ErrorRecord } from '@hccl/base';
import type { SettingOptions } from '@hccl/cluster';

export type ToRank =
  | {
      type: 'start';
      module: string;
      args: unknown;
      settings: SettingOptions;
      traps: { call: number; signal: NodeJS.Signals }[];
    }
  | { type: 'cut'; rank: number };

export interface Thrown {
  name: string;
  message: string;
  stack: string | undefined;
  /** For an `HcclError`. */
  record: ErrorRecord | undefined;
}

export type FromRank = { type: 'returned'; value: unknown } | { type: 'threw'; error: Thrown } | { type: 'cut' };
