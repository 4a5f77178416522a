// y = a·x + b over 16 million floats, and what copies and launches cost.
// npx hccl run --ranks 1 --dilation 20 apps/examples/saxpy.ts
import { init } from 'hccl-node';

const N = 16_000_000;
const BLOCK = 250;
const kernels = new URL('./kernels.ts', import.meta.url);

const comm = await init();
const { device } = comm;
const stream = device.createStream();
const host = new Float32Array(N).map((_, i) => i % 1000);
const [x, y] = [device.alloc('fp32', N), device.alloc('fp32', N)];

function launchInParts(parts: number): void {
  const each = N / parts;
  for (let at = 0; at < N; at += each) {
    const args = [2, 1, x.subarray(at, at + each), y.subarray(at, at + each)];
    void device.launch(kernels, 'saxpy', { grid: each / BLOCK, block: BLOCK, args, stream });
  }
}

async function time(name: string, queue: () => unknown): Promise<void> {
  const start = stream.record();
  queue();
  const end = stream.record();
  await stream.synchronize();
  console.log(`${name}: ${end.elapsedMs(start).toFixed(1)} ms`);
}

// The first launch starts the compute workers.
await time('warm-up', () => launchInParts(1));
await time('copy in', () => device.copy(x, host, { stream }));
await time('1 launch', () => launchInParts(1));
await time('copy out', () => device.copy(host, y, { stream }));
console.log(`result ${host.reduce((sum, value) => sum + value, 0)}`);
await time('16000 launches', () => launchInParts(16_000));
await time('160 launches', () => launchInParts(160));
await comm.destroy();
