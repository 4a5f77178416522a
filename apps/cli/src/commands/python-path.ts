// `hccl python-path`: prints the folder that holds the backend for PyTorch.
import { pythonPath } from '@hccl/launch';
import { parseFlags } from '../flags.js';

export default async function printPythonPath(args: string[]): Promise<number> {
  (await parseFlags(args, 'python-path', {})).expectWords(0);
  console.log(pythonPath());
  return 0;
}
