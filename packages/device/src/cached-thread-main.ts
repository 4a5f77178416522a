// The entry point of a thread that `startCachedThread` starts.
import { runCachedThread } from './cached-thread.js';

runCachedThread();
