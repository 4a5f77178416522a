// What `hccl compose` and `hccl k8s` share: a container for each server, in which `hccl run --server` starts its ranks.
import { Document, type ToStringOptions } from 'yaml';
import { INLINE_TABLE_VARIABLE, REJOIN_VARIABLE } from '@hccl/settings';
import {
  CLUSTER_FLAGS,
  clusterOf,
  dilationOf,
  FABRIC_FLAGS,
  type Flags,
  type FlagTable,
  text,
  toggle,
} from '@hccl/model';
import { badArgument } from '@hccl/base';
import { parseShape, serversOf, shapeOf, tableFor } from '@hccl/cluster';
import { GRACE_MS } from '@hccl/launch';
import { FAILURE_FLAGS, GRACE_FLAG, graceMsOf, restartsOf } from './launch.js';
import { outputFileOf, writeDocument } from './output-files.js';
import { BENCH_WORD, checkScriptName } from './script.js';

export const DEPLOY_FLAGS: FlagTable = {
  ...CLUSTER_FLAGS,
  ...FABRIC_FLAGS,
  dilation: text('how many times slower than the fabric the links really run'),
  ...GRACE_FLAG,
  ...FAILURE_FLAGS,
  tls: toggle('set HCCL_TLS=1, as is the default between containers'),
  algo: text('the value of HCCL_ALGO'),
  output: text('the file to write, which must not exist; stdout by default', ['o', 'out']),
};

/** Linux takes at most 128 KiB in one variable. */
const MAX_INLINE_BYTES = 120_000;

/** A container gets this much longer to stop than its ranks do, so that `hccl run` can report on them. */
const STOP_MARGIN_SECONDS = 5;

export interface Deployment {
  servers: number;
  /** How often a container that fails is started again. */
  restarts: number;
  /** How long a container may take to stop. */
  stopSeconds: number;
  /** The command up to `--server`'s value. */
  command: string[];
  /** Its path in the image. */
  script: string;
  args: string[];
  /** A rank table that no shape spells. */
  table: Record<string, string>;
  /** Variables for the flags that were given. Paths in them are paths in the image. */
  settings: Record<string, string | undefined>;
}

export function deploymentOf(flags: Flags): Deployment {
  const { topology } = clusterOf(flags).table;
  const [script = BENCH_WORD, ...args] = flags.words;
  checkScriptName(script);
  const shape = shapeOf(topology);
  const spelt = JSON.stringify(parseShape(shape)) === JSON.stringify(topology);
  // Written afresh, so that none of the addresses in the user's table gets into the containers.
  const inline = JSON.stringify(tableFor(topology));
  if (!spelt && inline.length > MAX_INLINE_BYTES)
    throw badArgument('this rank table is too large to go in a variable; give the cluster as --shape');
  const grace = flags.has('grace') ? ['--grace', flags.text('grace')!] : [];
  const restarts = restartsOf(flags);
  const keepGoing = flags.has('keep-going') ? ['--keep-going'] : [];
  const onFailure = flags.has('restart') ? ['--restart', String(restarts)] : keepGoing;
  return {
    restarts,
    stopSeconds: Math.ceil((graceMsOf(flags) ?? GRACE_MS.signal) / 1000) + STOP_MARGIN_SECONDS,
    servers: serversOf(topology).length,
    command: ['hccl', 'run', ...(spelt ? ['--shape', shape] : []), ...grace, ...onFailure, '--server'],
    script: script.startsWith('-') ? `./${script}` : script,
    args,
    table: spelt ? {} : { [INLINE_TABLE_VARIABLE]: inline },
    settings: {
      HCCL_FABRIC: flags.text('fabric'),
      HCCL_ALGO: flags.text('algo'),
      HCCL_DILATION: dilationOf(flags)?.toString(),
      HCCL_PLUGINS: flags.list('plugin').join() || undefined,
      HCCL_TLS: flags.has('tls') ? '1' : undefined,
      // A container cannot tell whether it is starting for the first time.
      ...(restarts > 0 && { [REJOIN_VARIABLE]: 'auto' }),
    },
  };
}

/** Compose and Kubernetes both expand `$` in values, and both read `$$` as one. */
export const literal = (value: string): string => value.replaceAll('$', () => '$$');

// Every string is quoted, since older YAML readers take `no` for false and `1:20` for a number.
const STYLE: ToStringOptions = {
  defaultStringType: 'QUOTE_DOUBLE',
  defaultKeyType: 'PLAIN',
  doubleQuotedAsJSON: true,
  lineWidth: 0,
};

/** JSON leaves these as they are, but YAML forbids them, or takes them for line breaks or a byte order mark. */
const UNSAFE_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;
const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

export async function writeYaml(flags: Flags, comment: string[], ...documents: object[]): Promise<void> {
  const body = documents
    .map((each) => new Document(each, { aliasDuplicateObjects: false }).toString(STYLE))
    .join('---\n')
    .replace(UNSAFE_IN_YAML, escaped);
  await writeDocument(outputFileOf(flags, 'output'), comment.map((line) => `# ${line}\n`).join('') + body);
}
