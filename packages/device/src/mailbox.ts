// A one-way queue of messages between two threads. The reader is woken only if it sleeps, so a message to a thread that
// is at work costs no system call.

export interface MailWriter<T> {
  post(message: T): void;
  /** Rings the reader's bell, unless it is awake. Until then, a sleeping reader knows nothing of what was posted. */
  wake(): void;
}

export interface MailReader<T> {
  onBell(action: () => void): void;
  /** Handles, in order, all that had been posted when it was called. Gives whether there was anything. */
  drain(handle: (message: T) => void): boolean;
  /** Asks for the bell from now on. False if something has come meanwhile, which the caller must drain. */
  sleep(): boolean;
  /** Holds the thread until the writer wakes it. False if the time passed with nothing posted. */
  block(timeoutMs: number): boolean;
  /** Says that the reader will look again by itself, and needs no bell. */
  stayAwake(): void;
  /** Whether waiting for the bell keeps the reader's thread from ending. */
  keepAlive(alive: boolean): void;
}
