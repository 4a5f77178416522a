// `hccl k8s`: writes a Kubernetes Indexed Job, with a pod for each server, and its headless Service.
import { DEFAULT_PORT } from '@hccl/settings';
import { type Flags, text } from '@hccl/model';
import { badArgument, check, rule, show } from '@hccl/base';
import { DEPLOY_FLAGS, deploymentOf, literal, writeYaml } from '../deployment.js';
import { parseFlags } from '../flags.js';

const FLAGS = {
  ...DEPLOY_FLAGS,
  image: text('an image with hccl on its PATH; hccl-node by default'),
  name: text('the name of the Job and of its Service; hccl by default'),
  secret: text('the Secret whose key "token" is the job\'s token; NAME-token by default'),
  resources: text('what each pod requests and is limited to, such as cpu=8,memory=4Gi'),
};

/** A pod's host name is the Job's name and its index, and must be one DNS label. */
const JOB_NAME = rule<string>(
  'up to 56 lower-case letters, digits and dashes, starting with a letter',
  (name) => /^[a-z]([a-z0-9-]*[a-z0-9])?$/.test(name) && name.length <= 56,
);
/** A DNS subdomain. */
const SECRET_NAME = rule<string>(
  'up to 253 lower-case letters, digits, dashes and dots, with a letter or a digit at each end and beside each dot',
  (name) => name.length <= 253 && name.split('.').every((label) => /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(label)),
);

/** Requests equal limits, as timings need cores that the pod does not have to share. */
function resourcesOf(flags: Flags): object | undefined {
  const amounts = flags.list('resources').map((item) => {
    const [, name, quantity] = /^([a-z0-9][\w./-]*)=((?:\d+\.?\d*|\.\d+)(?:[KMGTPE]i|[mkMGTPE])?)$/.exec(item) ?? [];
    if (name) return [name, quantity];
    throw badArgument(`--resources has ${show(item)}, but must be like cpu=8,memory=4Gi`);
  });
  if (amounts.length === 0) return undefined;
  return { requests: Object.fromEntries(amounts), limits: Object.fromEntries(amounts) };
}

export default async function k8s(args: string[]): Promise<number> {
  const flags = await parseFlags(args, 'k8s CLUSTER [OPTIONS] [SCRIPT [ARGS]]', FLAGS, true);
  const { servers, restarts, stopSeconds, command, script, args: scriptArgs, table, settings } = deploymentOf(flags);
  const name = check('--name', flags.text('name') ?? 'hccl', JOB_NAME);
  const secret = check('--secret', flags.text('secret') ?? `${name}-token`, SECRET_NAME);
  const values = Object.entries({
    HCCL_ROOT: `${name}-0.${name}:${DEFAULT_PORT}`,
    JOB_ID: name,
    ...settings,
    ...table,
  });
  const container = {
    name: 'ranks',
    image: flags.text('image') ?? 'hccl-node',
    imagePullPolicy: 'IfNotPresent',
    resources: resourcesOf(flags),
    command: [...command, '$(JOB_COMPLETION_INDEX)', ...[script, ...scriptArgs].map(literal)],
    env: [
      {
        name: 'JOB_COMPLETION_INDEX',
        valueFrom: { fieldRef: { fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']" } },
      },
      { name: 'HCCL_TOKEN', valueFrom: { secretKeyRef: { name: secret, key: 'token' } } },
      ...values.flatMap(([key, value]) => (value === undefined ? [] : [{ name: key, value: literal(value) }])),
    ],
  };
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name },
    // Ranks must find pod 0 before any pod is ready.
    spec: {
      clusterIP: 'None',
      publishNotReadyAddresses: true,
      selector: { 'job-name': name },
      ports: [{ name: 'root', port: DEFAULT_PORT }],
    },
  };
  // Service links are off because a Service named hccl would set variables that begin with HCCL_.
  const pod = {
    subdomain: name,
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: stopSeconds,
    enableServiceLinks: false,
    automountServiceAccountToken: false,
    containers: [container],
  };
  const job = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name },
    spec: {
      completionMode: 'Indexed',
      completions: servers,
      parallelism: servers,
      // With a limit for the whole Job, the first failure would delete the other pods, and their logs with them.
      backoffLimitPerIndex: restarts,
      // By default a new pod starts while the old one is still ending, and both would hold one index.
      podReplacementPolicy: 'Failed',
      template: { metadata: { labels: { 'job-name': name } }, spec: pod },
    },
  };
  const comment = [
    'Written by `hccl k8s`: a pod for each server, and in it a process for each rank. Make its Secret first:',
    `  kubectl create secret generic ${secret} --from-literal=token="$(openssl rand -hex 24)"`,
    "Rank 0's output is in the log of pod 0:",
    `  kubectl logs -f --tail=-1 -l job-name=${name},batch.kubernetes.io/job-completion-index=0`,
  ];
  await writeYaml(flags, comment, service, job);
  return 0;
}
