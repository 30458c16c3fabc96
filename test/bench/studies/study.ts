import type { Contender } from '../contenders/contender.js';
import type { Setting } from '../rig.js';

/** A measurement with a shape of its own. It throws if a reply is not whole. */
export interface Study {
  readonly name: string;
  run(setting: Setting, peers: readonly Contender[]): Promise<Finding>;
}

export interface Finding {
  readonly title: string;
  /** A table, headings first. The last column has the verdicts. */
  readonly rows: readonly (readonly string[])[];
}
