// `hccl check`: says whether a cluster's benchmark logs are as a fabric expects them, and if not, where the fault is.
import { CHECK_FLAGS, checkLogs } from '@hccl/model';
import { describeHealth } from '../check-text.js';
import { JSON_FLAG, parseFlags } from '../flags.js';
import { printJson } from '../output.js';
import { ON_STDERR } from '../tagged-output.js';

export default async function check(args: string[]): Promise<number> {
  const usage = 'check LOG[@shape=2x8,collective=allreduce,hosts=a+b]... --fabric EXPECTED [OPTIONS]';
  const flags = await parseFlags(args, usage, { ...CHECK_FLAGS, ...JSON_FLAG });
  const health = await checkLogs(flags, ON_STDERR);
  if (flags.has('json')) printJson(health);
  else console.log(describeHealth(health).join('\n'));
  return health.healthy ? 0 : 1;
}
