export interface Times {
  us: number;
  /** The peer or the baseline. */
  beside: string;
  besideUs: number;
}

/** A row of the table, before it is timed. */
export interface Trial {
  name: string;
  /** The ranks, the size, or whatever else sets the scale. */
  scale: string;
  /** The most that `us ÷ besideUs` should be. */
  aim?: number;
  time(): Promise<Times>;
}
