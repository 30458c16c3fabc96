// A unit is whatever the operator's prices make it. Amounts are whole micro-units, and big integers: at one unit a token, a
// month of a large fleet is beyond what a double holds exactly.

export const maxUnits = 1e12;

export function toMicros(units: number): bigint {
  return BigInt(units.toFixed(6).replace('.', ''));
}

/** For display only. */
export function toUnits(micros: bigint): number {
  return Number(micros) / 1e6;
}

export const periods = ['day', 'month'] as const;
export type Period = (typeof periods)[number];

/** `2026-03-14` or `2026-03`, in UTC. A counter has this in its name, so none ever needs resetting. */
export function periodName(period: Period, epochMs: number): string {
  return new Date(epochMs).toISOString().slice(0, period === 'day' ? 10 : 7);
}

export function periodEndMs(period: Period, epochMs: number): number {
  const date = new Date(epochMs);
  const [year, month] = [date.getUTCFullYear(), date.getUTCMonth()];
  return period === 'day' ? Date.UTC(year, month, date.getUTCDate() + 1) : Date.UTC(year, month + 1);
}
