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
  /** What the figures rest on, and how far off they may be. */
  basis: string[];
  points: Point[];
  links: LinkLoad[];
}

export interface CallsReport extends Results {
  kind: 'calls';
  title: string;
  /** Bus bandwidth over algorithm bandwidth. */
  busFactor: number;
  servers: { name: string; pod: string | undefined; ranks: number[] }[];
  /** A line for each level of the fabric. */
  levels: string[];
}

export interface FittedSeries {
  title: string;
  points: { bytes: number; timeUs: number; predictedUs: number }[];
}

export interface FitReport {
  kind: 'fit';
  title: string;
  summary: string[];
  series: FittedSeries[];
}

export type ReportData = CallsReport | FitReport;
