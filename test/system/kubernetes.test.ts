// Needs root, and etcd, kube-apiserver and kubectl on the PATH. There is no kubelet, so no pod runs.
import { generateKeyPairSync } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { hccl, scratch } from '../support/index.js';
import { sealedHost } from '../support/sealed-host.js';

test("Kubernetes' own API server accepts the Job and its Service, with strict validation", async () => {
  const { stdout: manifest } = await hccl(
    'k8s --shape 4x8 --algo mesh+nhr --restart 2 --tls --resources cpu=8,memory=4Gi train.js --steps 10',
  );
  const file = scratch({
    'job.yaml': manifest,
    'typo.yaml': manifest.replace('subdomain', 'subDomain'),
    'tokens.csv': 'test,admin,1,system:masters\n',
    'key.pem': generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs1', format: 'pem' }),
  });
  const host = sealedHost({ HOME: file() });
  const flags = {
    'etcd-servers': 'http://127.0.0.1:2379',
    'advertise-address': '10.99.0.1',
    'cert-dir': file(),
    'token-auth-file': file('tokens.csv'),
    'service-account-issuer': 'test',
    'service-account-key-file': file('key.pem'),
    'service-account-signing-key-file': file('key.pem'),
  };
  host(['etcd', '--data-dir', file('etcd')]);
  const server = host(['kube-apiserver', ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)]);
  const kubectl =
    'kubectl --server=https://127.0.0.1:6443 --insecure-skip-tls-verify --token=test create --validate=strict --dry-run=server -f';
  const create = (name) => host([...kubectl.split(' '), file(name)]).done;
  const accepted = async () =>
    expect(await create('job.yaml'), server.result.stderr.slice(-500)).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/service\/hccl created[^]*job.batch\/hccl created/),
    });
  await vi.waitFor(accepted, { timeout: 90_000, interval: 2000 });
  expect((await create('typo.yaml')).stderr).toMatch(/unknown field.*subDomain/);
});
