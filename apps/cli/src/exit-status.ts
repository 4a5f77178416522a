// Turns the end of a command into a message and an exit status.
import { constants } from 'node:os';
import { HcclError, isSystemError, messageOf, systemCode } from '@hccl/base';

/** A file could not be written. The input was good, so the exit status is that of a failure. */
export class WriteError extends Error {}

export async function runToExit(command: () => Promise<number>): Promise<void> {
  // As `hccl ... | head` expects. Ranks that were started are reaped when this process goes.
  process.stdout.on('error', (error) => {
    if (systemCode(error) === 'EPIPE') process.exit(128 + constants.signals.SIGPIPE);
    console.error(`hccl: the output cannot be written: ${error.message}`);
    process.exit(1);
  });

  try {
    process.exitCode = await command();
  } catch (error) {
    const isFatal = error instanceof HcclError && error.fatal;
    // Under `hccl run`, the launcher turns a job's error into one diagnosis.
    if (isFatal && process.listenerCount('uncaughtExceptionMonitor') > 0) throw error;
    if (!(error instanceof HcclError || error instanceof WriteError || isSystemError(error))) throw error;
    console.error(`hccl: ${messageOf(error)}`);
    process.exitCode = error instanceof HcclError && !isFatal ? 2 : 1;
  }
}
