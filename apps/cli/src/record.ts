// `hccl run --record`: writes what the ranks recorded as a workload.
import { formatWorkload, readRecording } from '@hccl/workload';
import { writeOutput } from './output.js';

export function writeRecording(file: string, directory: string, ranks: number): void {
  writeOutput(file, [formatWorkload(readRecording(directory, ranks))]);
}
