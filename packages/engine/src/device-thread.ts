// The device thread's entry point.
import { workerData } from 'node:worker_threads';
import { createEngine } from './engine.js';
import { Processor } from './loop/event-loop.js';

new Processor(workerData, createEngine).turn();
