/** The causes of a card's slowing that someone should look into. One at its power cap is only busy. */
export function abnormalThrottles(causes: readonly string[]): string[] {
  return causes.filter((cause) => cause !== 'power_cap');
}
