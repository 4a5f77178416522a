// The files that `hccl compose` and `hccl k8s` write. test/system runs them on real engines.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { CLI, fixture, freePort, hccl, inRepository, range, scratch, start } from './support/index.js';

test('docker-compose.yml is what hccl compose writes', async () => {
  expect((await hccl('compose --shape 2x4')).stdout).toBe(readFileSync(inRepository('docker-compose.yml'), 'utf8'));
});

test("a compose file publishes nothing, holds no secret, and keeps users' text as text", async () => {
  const { stdout } = await hccl(['compose', '--shape', '3x2', 'my ${HOME}.js', 'no', '$(id)', 'a: b\n# c'], {
    env: { HCCL_TOKEN: 'sesame' },
  });
  const { services, networks } = parse(stdout, { version: '1.1' });
  expect(stdout).not.toMatch(/sesame|ports/);
  expect([Object.keys(services).length, networks.fabric.internal]).toEqual([3, true]);
  expect(services['server-2'].command.slice(-5)).toEqual(['2', 'my $${HOME}.js', 'no', '$$(id)', 'a: b\n# c']);
});

test.each(['compose', 'k8s'])('%s escapes what a YAML reader would refuse or fold', async (command) => {
  const text = 'a\x7fb\x85c\u2028d\ufeffe\uffff';
  const { stdout } = await hccl([command, '--ranks', 2, 'main.js', text]);
  const file = parseAllDocuments(stdout).at(-1).toJS();
  const program = file.services?.['server-0'] ?? file.spec.template.spec.containers[0];
  expect(program.command.at(-1)).toBe(text);
  expect(stdout).toMatch(/^[\n -~]*$/);
});

test("a Job takes resources and a grace period, and one pod's failure deletes no other", async () => {
  const { stdout } = await hccl('k8s --shape 2x2 --resources cpu=8,memory=4Gi --grace 100 main.js');
  const { spec } = parseAllDocuments(stdout).at(-1).toJS();
  expect([spec.backoffLimit, spec.backoffLimitPerIndex]).toEqual([undefined, 0]);
  expect(spec.template.spec.terminationGracePeriodSeconds).toBeGreaterThan(100);
  expect(spec.template.spec.containers[0].resources.requests).toEqual({ cpu: '8', memory: '4Gi' });
});

test('a pod is replaced only once it has ended, and a Secret may have any name that Kubernetes allows', async () => {
  const { stdout } = await hccl('k8s --shape 2x2 --restart 1 --secret team.token main.js');
  const { spec } = parseAllDocuments(stdout).at(-1).toJS();
  expect(spec.podReplacementPolicy).toBe('Failed');
  const token = spec.template.spec.containers[0].env.find(({ name }) => name === 'HCCL_TOKEN');
  expect(token.valueFrom.secretKeyRef.name).toBe('team.token');
});

test('--restart has the engine restart a container, and its launcher a rank', async () => {
  const { services } = parse((await hccl('compose --shape 2x2 --restart 3 --tls main.js')).stdout);
  expect(services['server-1']).toMatchObject({
    restart: 'on-failure:3',
    environment: { HCCL_REJOIN: '${HCCL_REJOIN:-auto}', HCCL_TLS: '${HCCL_TLS:-1}' },
  });
  expect(services['server-1'].command.join(' ')).toMatch('--restart 3 --server 1');
  const specOf = async (flags) =>
    parseAllDocuments((await hccl(`k8s --shape 2x2 ${flags} main.js`)).stdout)
      .at(-1)
      .toJS().spec;
  const restarting = await specOf('--restart 3');
  expect(restarting.backoffLimitPerIndex).toBe(3);
  expect(restarting.template.spec.containers[0].env).toContainEqual({ name: 'HCCL_REJOIN', value: 'auto' });
  expect((await specOf('--keep-going')).template.spec.containers[0].command).toContain('--keep-going');
});

test('the pods of a Job run with exactly the variables that it sets', async () => {
  const device = (...ranks) => ranks.map((rank) => ({ rank_id: rank, device_ip: '203.0.113.9' }));
  const file = scratch({
    'table.json': JSON.stringify({
      server_list: [
        { server_id: 'a', device: device(0, 2) },
        { server_id: 'b', device: device(1) },
      ],
    }),
  });
  const { stdout } = await hccl([
    'k8s',
    '--rank-table',
    file('table.json'),
    '--name',
    'demo',
    '--fabric',
    'none',
    fixture('sum'),
  ]);
  const [service, job] = parseAllDocuments(stdout).map((document) => document.toJS());
  expect(stdout).not.toMatch('203.0.113.9');
  expect(service.spec).toMatchObject({ clusterIP: 'None', selector: job.spec.template.metadata.labels });
  expect(job.spec).toMatchObject({
    completionMode: 'Indexed',
    completions: 2,
    template: { spec: { subdomain: service.metadata.name } },
  });

  const [{ command, env }] = job.spec.template.spec.containers;
  const port = await freePort();
  const pod = (index) => {
    // Only the cluster's DNS is missing here, so loopback stands in for pod 0's name.
    const valueOf = ({ value, valueFrom }) =>
      value?.replace('demo-0.demo:29600', `127.0.0.1:${port}`) ?? (valueFrom.secretKeyRef ? 'secret' : index);
    const args = command.slice(1).map((word) => word.replace('$(JOB_COMPLETION_INDEX)', index));
    return start('/usr/bin/env', [
      '-i',
      ...env.map((each) => `${each.name}=${valueOf(each)}`),
      process.execPath,
      CLI,
      ...args,
    ]).done;
  };
  const pods = await Promise.all(range(2).map(pod));
  expect(pods.map(({ status, stdout }) => [status, stdout.match(/(?<="rank":)\d(?=.*"sum":6)/g).sort()])).toEqual([
    [0, ['0', '2']],
    [0, ['1']],
  ]);
});
