// The device thread's access to device memory.
import { Allocator, type Area, INBOX, type Kernels, loadKernels, type SharedHeap, WORKSPACE } from '@hccl/device';
import type { LinkMemory } from '@hccl/link';

export class ThreadMemory implements LinkMemory {
  readonly buffer: ArrayBufferLike;
  readonly inbox: Area = INBOX;
  readonly workspace: Area = WORKSPACE;
  readonly kernels: Kernels;
  readonly copy: Kernels['copy'];
  private readonly allocator: Allocator;

  constructor(heap: SharedHeap) {
    this.buffer = heap.memory.buffer;
    this.kernels = loadKernels(heap.memory);
    this.copy = this.kernels.copy;
    this.allocator = new Allocator('device', heap);
  }

  allocate(bytes: number): number {
    return this.allocator.takeSlot(bytes) ?? this.allocator.allocate(bytes);
  }

  /** For what can also be kept elsewhere. It leaves the last of the memory to what cannot. */
  tryAllocate(bytes: number): number | undefined {
    return this.allocator.takeSlot(bytes) ?? this.allocator.tryAllocate(bytes, true);
  }

  free(address: number, bytes: number): void {
    this.allocator.free(address, bytes);
  }
}
