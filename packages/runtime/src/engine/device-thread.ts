// The device thread's entry point.
import { workerData } from 'node:worker_threads';
import { Processor } from '@hccl/device';
import { createEngine } from './engine.js';

new Processor(workerData, createEngine).turn();
