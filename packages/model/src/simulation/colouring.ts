// Colour refinement: finds the nodes of a graph that nothing tells apart. Two nodes are of one class if they have the
// same marks, and as many edges of each label to each class.
import { getOrInsert } from '@hccl/base';

/** A chain may need a pass for each of its nodes, and then has hardly any two that are alike. */
const MAX_PASSES = 64;
/** Digests of 53 bits make it all but impossible that two classes are taken for one. */
const HIGH_BITS = 2 ** 21 - 1;

/** The finaliser of MurmurHash3. */
function scrambled(value: number): number {
  let hash = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

/** Each node's digest is two numbers, to which features add in any order. */
function addFeature(digests: number[] | Int32Array, node: number, a: number, b: number): void {
  digests[2 * node] = (digests[2 * node] + scrambled(scrambled(a + 1) + b)) | 0;
  digests[2 * node + 1] = (digests[2 * node + 1] + scrambled(scrambled(b + 2) ^ scrambled(~a))) | 0;
}

export class Graph {
  private readonly marks: number[] = [];
  /** Two nodes and a label each. */
  private readonly edges: number[] = [];
  private readonly labels = new Map<unknown, number>();

  /** Nodes are numbered from 0. */
  addNode(kind: unknown): number {
    const node = this.marks.push(0, 0) / 2 - 1;
    this.mark(node, kind);
    return node;
  }

  /** Marks and labels are compared as a Map compares its keys. */
  mark(node: number, key: unknown, value?: unknown): void {
    addFeature(this.marks, node, this.numberOf(key), this.numberOf(value));
  }

  connect(one: number, other: number, label: unknown, more?: unknown): void {
    this.edges.push(one, other, scrambled(this.numberOf(label)) ^ this.numberOf(more));
  }

  /** For each node, the first of its class. */
  classes(): Int32Array {
    const { edges } = this;
    const digests = Int32Array.from(this.marks);
    const classes = new Int32Array(digests.length / 2);
    for (let [pass, count] = [0, 0]; pass < MAX_PASSES; pass++) {
      const firsts = new Map<number, number>();
      classes.forEach((_, node) => {
        const digest = (digests[2 * node] >>> 0) + 2 ** 32 * (digests[2 * node + 1] & HIGH_BITS);
        classes[node] = getOrInsert(firsts, digest, () => node);
      });
      if (firsts.size === count) return classes;
      count = firsts.size;
      for (let at = 0; at < edges.length; at += 3) {
        addFeature(digests, edges[at], classes[edges[at + 1]], edges[at + 2]);
        addFeature(digests, edges[at + 1], classes[edges[at]], edges[at + 2]);
      }
    }
    return classes.map((_, node) => node);
  }

  private numberOf(value: unknown): number {
    return getOrInsert(this.labels, value, () => this.labels.size);
  }
}
