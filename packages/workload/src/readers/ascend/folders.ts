// Finds the files of each rank's profile. A rank has a folder, with its results in ASCEND_PROFILER_OUTPUT.
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { Source } from '@hccl/files';
import { messageOf, printable } from '@hccl/base';

const OUTPUT = 'ASCEND_PROFILER_OUTPUT';
/** How far below the given folder a rank's may be, as when each server's are kept apart. */
const MAX_DEPTH = 2;

const NAMES = {
  database: /^ascend_(pytorch|mindspore)_profiler(_\d+)?\.db(\.gz)?$/,
  traceView: /^trace_view\.json(\.gz)?$/,
  communication: /^communication\.json(\.gz)?$/,
  matrix: /^communication_matrix\.json(\.gz)?$/,
  kernels: /^kernel_details\.csv(\.gz)?$/,
  totals: /^step_trace_time\.csv(\.gz)?$/,
  analysis: /^analysis\.db(\.gz)?$/,
  info: /^profiler_info(_\d+)?\.json$/,
  metadata: /^profiler_metadata\.json$/,
};

export interface ProfileFile {
  source: Source;
  path: string;
}

export type ProfileFiles = { source: Source } & Partial<Record<keyof typeof NAMES, ProfileFile>>;

export function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    // Whoever reads it as a file says what is wrong with it.
    return false;
  }
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch (error) {
    throw new Source('profile', folder).refuse(`it cannot be read: ${printable(messageOf(error))}`);
  }
}

const fileAt = (path: string): ProfileFile => ({ source: new Source('profile', path), path });

/** Its own files come before those of its rank's folder. */
function filesOfOutput(output: string, given: string): ProfileFiles {
  const folders = basename(resolve(output)) === OUTPUT ? [output, join(output, '..')] : [output];
  const paths = folders.flatMap((folder) => namesIn(folder).map((name) => join(folder, name)));
  const found = Object.entries(NAMES).flatMap(([kind, pattern]) => {
    const path = paths.find((each) => pattern.test(basename(each)));
    return path ? [[kind, fileAt(path)]] : [];
  });
  return { source: new Source('profile', given), ...Object.fromEntries(found) };
}

/** Empty if the folder holds none. */
export function profilesInFolder(folder: string, depth: number = 0): ProfileFiles[] {
  const names = namesIn(folder);
  if (names.includes(OUTPUT)) return [filesOfOutput(join(folder, OUTPUT), folder)];
  const { database, traceView, communication, kernels, info } = NAMES;
  if (names.some((name) => [database, traceView, communication, kernels].some((pattern) => pattern.test(name))))
    return [filesOfOutput(folder, folder)];
  if (names.some((name) => info.test(name)))
    throw new Source('profile', folder).refuse(
      `it has no ${OUTPUT}, so it has not been analysed yet: give it to torch_npu.profiler.profiler.analyse`,
    );
  if (depth === MAX_DEPTH) return [];
  const inner = names.map((name) => join(folder, name)).filter(isFolder);
  return inner.flatMap((each) => profilesInFolder(each, depth + 1));
}

/** The profile of a timeline that is given by itself, if the file is one. `head` is how its text begins. */
export function profileOfFile(path: string, head: string): ProfileFiles | undefined {
  const isDatabase = head.startsWith('SQLite format 3');
  if (!isDatabase && !/^\s*\[\s*\{[^]*"ph"\s*:/.test(head)) return undefined;
  const kind = isDatabase ? 'database' : 'traceView';
  // The files beside a renamed one may be of another rank.
  const isInPlace = NAMES[kind].test(basename(path)) || basename(dirname(resolve(path))) === OUTPUT;
  const beside = isInPlace ? filesOfOutput(dirname(path), path) : { source: new Source('profile', path) };
  return { ...beside, database: undefined, [kind]: fileAt(path) };
}
