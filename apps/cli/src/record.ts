// `hccl run --record`: writes what the ranks recorded as a workload.
import { formatForFile, readRecording } from '@hccl/workload';
import { type OutputFile, writeOutput } from './output-files.js';

export async function writeRecording(file: OutputFile, directory: string, ranks: number): Promise<void> {
  await writeOutput(file, [formatForFile(readRecording(directory, ranks))]);
}
