// What the page is drawn from. Any text in it may come from a user's file.

export const MAX_RANKS_DRAWN = 64;

export interface Point {
  algorithm: string;
  bytes: number;
  predictedUs: number;
  /** Absent in a plan. */
  timeUs?: number;
  hostBound?: boolean;
  winner: boolean;
}

export interface LinkLoad {
  algorithm: string;
  bytes: number;
  /** Bytes from each rank to each. */
  sent: number[][];
}

export interface Results {
  points: Point[];
  links: LinkLoad[];
}

export interface ReportData extends Results {
  title: string;
  /** Bus bandwidth over algorithm bandwidth. */
  busFactor: number;
  servers: { name: string; pod: string | undefined; ranks: number[] }[];
  /** A line for each level of the fabric. */
  levels: string[];
}
