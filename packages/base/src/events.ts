// Named events, by which observers watch code that knows nothing of them.

/**
 * `T` has a method for each event. Code publishes one by `events.name?.(...)`, so an event with no observer costs one
 * test, and its arguments are never worked out.
 */
export type Events<T> = Partial<T>;

type Listener = (...args: unknown[]) => void;

/** Listeners are called in the order in which they subscribed, and for as long as `events` lives. */
export function subscribe<T>(events: Events<T>, listeners: Partial<NoInfer<T>>): void {
  const table = events as Record<string, Listener | undefined>;
  for (const [name, listener] of Object.entries(listeners as Record<string, Listener>)) {
    const earlier = table[name];
    table[name] = !earlier
      ? listener
      : (...args): void => {
          earlier(...args);
          listener(...args);
        };
  }
}
