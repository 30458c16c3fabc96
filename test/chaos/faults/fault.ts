import type { Call } from '../client.js';
import type { Dice } from '../dice.js';
import type { Load } from '../load.js';
import type { Rig } from '../rig/rig.js';

export interface Scene {
  readonly rig: Rig;
  readonly load: Load;
  readonly dice: Dice;
}

/** The most that a fault may cost. What it leaves out must not happen at all. */
export interface Damage {
  /** Requests that may fail, if they were sent before service was whole again. */
  readonly mayFail?: (call: Call) => boolean;
  /** How often one client may meet that. Once, unless it is given. */
  readonly failuresPerClient?: number;
  /** Requests whose end may go unreported, which leaves their estimates standing. */
  readonly mayKeepEstimate?: (call: Call) => boolean;
  /** How many times over a limit may be granted: once by Redis, once more in shares without it, and again if it restarts empty. */
  readonly limitGrants?: number;
  /** How many engines may be started. */
  readonly replacements?: number;
}

/** Strikes, and returns once the others have noticed. The rig is mended afterwards. */
export type Fault = (scene: Scene) => Promise<Damage>;
