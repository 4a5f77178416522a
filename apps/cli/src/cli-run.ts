// The entry point of `hccl run`.
import run from './commands/run.js';
import { runToExit } from './exit-status.js';

await runToExit(() => run(process.argv.slice(3)));
