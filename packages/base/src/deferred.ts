// Promises that are settled from outside.

/** Marks a rejection as handled, or stands for a callback with nothing to do. */
export const ignore = (): void => {};

export class Deferred<T = void> {
  readonly promise: Promise<T>;
  resolve!: (value: T) => void;
  reject!: (error: unknown) => void;

  constructor(PromiseClass: PromiseConstructor = Promise) {
    this.promise = new PromiseClass((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }
}
