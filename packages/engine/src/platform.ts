// All that the engine needs of its process and its machine. The device thread gives it the real ones, and tests give it
// a virtual clock and a transport in memory.
import type { LogSink } from '@hccl/base';
import type { Networking } from '@hccl/link';

export interface Platform extends Networking {
  readonly hostname: string;
  /** How many threads can run at once. It is 0 on virtual time, where work takes none. */
  readonly cores: number;
  /** Differs between any two processes. */
  readonly processId: string;
  readonly log: LogSink;
  /** Sends this process a signal, for faults that a test asks for. */
  signalSelf(signal: NodeJS.Signals): void;
}
