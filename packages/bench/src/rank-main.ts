// The program of each rank that `hccl bench` starts.
import { init } from '@hccl/runtime';
import { reportToLauncher } from '@hccl/settings';
import { measure } from './measure.js';

const comm = await init({ fullPacing: true });
const right = await measure(comm, JSON.parse(process.argv[2]), (event) => reportToLauncher('event', event));
await comm.destroy();
// The launcher that has rank 0 sees wrong results in the rows, and one that does not sees them here.
if (!right && process.argv[3] === 'elsewhere') process.exitCode = 1;
