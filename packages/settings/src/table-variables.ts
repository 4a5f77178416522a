// The variables that give a rank its rank table.
import { parseJson, Source } from '@hccl/files';
import { INLINE_TABLE_VARIABLE } from './launch-contract.js';
import { type Environment, variable } from './launchers.js';

/** The table that the variables give, as a path or as its content. */
export function tableInEnvironment(env: Environment): string | object | undefined {
  const inline = variable(env, INLINE_TABLE_VARIABLE);
  return (
    variable(env, 'RANK_TABLE_FILE') ?? (inline && (parseJson(new Source(INLINE_TABLE_VARIABLE), inline) as object))
  );
}
