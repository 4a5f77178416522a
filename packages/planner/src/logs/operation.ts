// Works out which collective a table is of. Only recent releases of nccl-tests print that, but their rows narrow it down.
import { CALL_NAMES } from '@hccl/fabric';
import { ignore, show } from '@hccl/base';
import { operationsNamedIn } from './preamble.js';
import { busFactorIn } from './rates.js';
import { blocksIn, operationNamed, type LogReading, type Operation, type Table } from './table.js';

/** These cannot run in place, so nccl-tests does not check that run. */
const OF_SENDS: Operation[] = ['allToAll', 'allToAllV', 'sendRecv'];

/** The benchmarks of nccl-tests that print rows like these. Empty where the rows do not tell. */
function operationsLike({ rows }: Table): Operation[] {
  const last = rows.at(-1)!;
  const { op, root } = last;
  const blocks = blocksIn(last);
  if (blocks === undefined) return [];
  const reduces = op !== undefined && op !== 'none';
  const isRooted = root !== undefined && root >= 0;
  if (blocks > 1)
    return isRooted ? ['scatter', 'gather'] : [reduces ? 'reduceScatter' : 'allGather', 'allToAll', 'allToAllV'];
  if (isRooted) return [reduces ? 'reduce' : 'broadcast'];
  const { min = 0, max = Infinity } = busFactorIn(rows) ?? {};
  if (max < 1) return [];
  // sendrecv_perf prints an op only in releases that always print a root.
  if (min > 1 || (reduces && root === undefined)) return ['allReduce'];
  return reduces ? ['allReduce', 'sendRecv'] : ['sendRecv'];
}

function operationCalled(name: string, { source }: LogReading): Operation {
  const operation = operationNamed(name);
  if (!operation) throw source.refuse(`${show(name)} is not a collective; there are ${CALL_NAMES.join(', ')}`);
  return operation;
}

function operationInLog(table: Table, inName: Operation | undefined, reading: LogReading): Operation | undefined {
  if (table.collective !== undefined) return operationCalled(table.collective, reading);
  const { named, isRun } = operationsNamedIn(table);
  const like = operationsLike(table);
  const isPossible = (operation: Operation): boolean => like.length === 0 || like.includes(operation);
  if (named.length === 1 && (isRun || isPossible(named[0]))) return named[0];
  if (inName && isPossible(inName)) return inName;
  const { checked } = table.rows.at(-1)!;
  const hints: ((each: Operation) => boolean)[] = [
    (each) => named.includes(each),
    (each) => checked !== undefined && OF_SENDS.includes(each) === (checked === 'outOfPlace'),
    // alltoallv_perf is rare, and its rows look like those of alltoall_perf.
    (each) => each !== 'allToAllV',
  ];
  const left = hints.reduce((some, hint) => (some.some(hint) ? some.filter(hint) : some), like);
  if (left.length !== 1) return undefined;
  if (inName) reading.note(`its name says ${inName}, but its rows are those of ${left[0]}, which it is taken to be of`);
  return left[0];
}

/**
 * What the user gives counts first, then what the log says, and then the file's name, unless the rows rule that out.
 * `printedBy` is the benchmark by whose rules the rows are to be checked, even where the user has overruled it.
 */
export function operationOf(
  table: Table,
  given: string | undefined,
  inName: Operation | undefined,
  reading: LogReading,
): { operation: Operation; printedBy: Operation } | undefined {
  if (given === undefined) {
    const operation = operationInLog(table, inName, reading);
    return operation && { operation, printedBy: operation };
  }
  const operation = operationCalled(given, reading);
  const own =
    table.collective === undefined
      ? operationInLog(table, operation, { ...reading, note: ignore })
      : operationNamed(table.collective);
  if (own && own !== operation)
    reading.note(`it seems to be of ${own}, but is taken to be of ${operation}, as @collective says`);
  return { operation, printedBy: own ?? operation };
}
