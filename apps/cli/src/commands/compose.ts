// `hccl compose`: writes a docker compose file, with a container for each server.
import { DEFAULT_PORT } from '@hccl/settings';
import { text } from '@hccl/model';
import { range } from '@hccl/base';
import { DEPLOY_FLAGS, deploymentOf, literal, writeYaml } from '../deployment.js';
import { parseFlags } from '../flags.js';

const FLAGS = {
  ...DEPLOY_FLAGS,
  image: text('an image with hccl on its PATH; by default the Dockerfile beside the file is built'),
};

const COMMENT = [
  'Written by `hccl compose`: a container for each server, and in it a process for each rank.',
  'HCCL_SCRIPT, HCCL_FABRIC, HCCL_ALGO and HCCL_DILATION in your environment change what it runs.',
  'Unless you set HCCL_TOKEN, the first container makes a secret, in memory that only these containers share.',
];

const SECRET_FOLDER = '/run/hccl';
/** Any image's user can write to it, and it is gone when the last container stops. */
const SECRET_VOLUME = { driver_opts: { type: 'tmpfs', device: 'tmpfs', o: 'mode=1777,size=1m' } };

/** A value that a variable may replace. Compose cannot escape a brace inside `${...}`, so such a value is fixed. */
const orVariable = (name: string, value: string = ''): string =>
  /[{}$\n]/.test(value) ? literal(value) : `\${${name}:-${value}}`;

export default async function compose(args: string[]): Promise<number> {
  const flags = await parseFlags(args, 'compose CLUSTER [OPTIONS] [SCRIPT [ARGS]]', FLAGS, true);
  const deployment = deploymentOf(flags);
  const image = flags.text('image');
  const passed = { ...deployment.settings, HCCL_HEARTBEAT_TIMEOUT: undefined, HCCL_TOKEN: undefined };
  const environment = {
    HCCL_ROOT: `server-0:${DEFAULT_PORT}`,
    ...Object.fromEntries(Object.entries(passed).map(([name, value]) => [name, orVariable(name, value)])),
    HCCL_TOKEN_FILE: `${SECRET_FOLDER}/token`,
    ...deployment.table,
  };
  const build = { context: '.', args: { NODE_IMAGE: '${NODE_IMAGE:-node:22-slim}' } };
  const service = (server: number): object => ({
    // One service builds the image, and the others use it.
    ...(image
      ? { image: literal(image) }
      : {
          image: '${COMPOSE_PROJECT_NAME:-hccl}-ranks',
          ...(server === 0 && { build }),
          pull_policy: server === 0 ? 'build' : 'never',
        }),
    command: [
      ...deployment.command,
      String(server),
      orVariable('HCCL_SCRIPT', deployment.script),
      ...deployment.args.map(literal),
    ],
    hostname: `server-${server}`,
    environment,
    networks: ['fabric'],
    volumes: [`secret:${SECRET_FOLDER}`],
    ...(deployment.restarts > 0 && { restart: `on-failure:${deployment.restarts}` }),
    stop_grace_period: `${deployment.stopSeconds}s`,
  });
  const services = Object.fromEntries(range(deployment.servers).map((server) => [`server-${server}`, service(server)]));
  await writeYaml(flags, COMMENT, {
    services,
    networks: { fabric: { internal: true } },
    volumes: { secret: SECRET_VOLUME },
  });
  return 0;
}
