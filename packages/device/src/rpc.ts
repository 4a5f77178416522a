// Calls of one thread's methods from the other, for all that is not queued on a stream. Both threads see a service as
// one interface, so the compiler checks both ends.
import { Deferred, type ErrorRecord, fromRecord, toRecord } from '@hccl/base';

export type RpcMessage =
  /** With no `id`, it wants no reply. */
  | { type: 'request'; id: number | undefined; service: string; method: string; args: unknown[] }
  | { type: 'reply'; id: number; value?: unknown; error?: ErrorRecord };

/** Names a service, and carries its interface `S` for the compiler. */
export interface Service<S> {
  readonly name: string;
  readonly methods?: S;
}

export interface Remote<S> {
  /** Calls a method, and gives its result. */
  ask: { [K in keyof S]: S[K] extends (...args: infer A) => infer R ? (...args: A) => Promise<Awaited<R>> : never };
  /** Calls a method, and waits for nothing. */
  tell: { [K in keyof S]: S[K] extends (...args: infer A) => unknown ? (...args: A) => void : never };
}

type Methods = Record<string, (...args: unknown[]) => unknown>;

export class Rpc {
  private readonly services = new Map<string, Methods>();
  private readonly replies = new Map<number, Deferred<unknown>>();
  private lastId = 0;

  constructor(private readonly send: (message: RpcMessage) => void) {}

  get awaitsReply(): boolean {
    return this.replies.size > 0;
  }

  serve<S>({ name }: Service<S>, implementation: S): void {
    this.services.set(name, implementation as Methods);
  }

  remote<S>({ name: service }: Service<S>): Remote<S> {
    const tell = (method: string, ...args: unknown[]): void =>
      this.send({ type: 'request', id: undefined, service, method, args });
    const ask = (method: string, ...args: unknown[]): Promise<unknown> => {
      const id = ++this.lastId;
      const reply = new Deferred<unknown>();
      this.replies.set(id, reply);
      try {
        this.send({ type: 'request', id, service, method, args });
      } catch (error) {
        this.replies.delete(id);
        reply.reject(error);
      }
      return reply.promise;
    };
    const stubs = (call: typeof tell): object => new Proxy({}, { get: (_, method: string) => call.bind(null, method) });
    return { ask: stubs(ask), tell: stubs(tell) } as Remote<S>;
  }

  receive(message: RpcMessage): void {
    if (message.type === 'request') void this.run(message);
    else this.settle(message.id, message.value, message.error);
  }

  /** The other thread will never answer. */
  failAll(error: ErrorRecord): void {
    for (const id of this.replies.keys()) this.settle(id, undefined, error);
  }

  private settle(id: number, value: unknown, error: ErrorRecord | undefined): void {
    const reply = this.replies.get(id);
    this.replies.delete(id);
    if (error) reply?.reject(fromRecord(error));
    else reply?.resolve(value);
  }

  private async run({ id, service, method, args }: RpcMessage & { type: 'request' }): Promise<void> {
    try {
      const value = await this.services.get(service)![method](...args);
      if (id !== undefined) this.send({ type: 'reply', id, value });
    } catch (error) {
      // With no one to tell, the error must end the thread, or it would be lost.
      if (id === undefined) throw error;
      this.send({ type: 'reply', id, error: toRecord(error) });
    }
  }
}
