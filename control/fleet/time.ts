/** Milliseconds since 1970 as of control's start, and steady from then on: setting the clock must not make nodes look silent. */
export function fleetTimeMs(): number {
  return performance.timeOrigin + performance.now();
}
