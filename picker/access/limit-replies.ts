// What a client is told of its limits.
import { toUnits } from '../../common/money.js';
import { quoted, type Refusal, refuse } from '../openai/refusal.js';
import type { Caller } from './caller.js';
import {
  canPay,
  type Claim,
  gauged,
  type Meter,
  type Rate,
  rateInTheWay,
  type Reading,
  type Verdict,
  windowSeconds,
} from './counters/counters.js';

type Headers = Record<string, string>;

interface Obstacle {
  readonly code: string;
  /** Completes "The team `x` …". */
  readonly cause: string;
  readonly waitSeconds: number;
  /** OpenAI's clients retry a 429 within seconds unless they are told not to. */
  readonly isLasting?: boolean;
}

/** OpenAI's headers, each for the level that has the least left. */
export function rateLimitHeaders(verdict: Verdict, { tokens }: Claim): Headers {
  const headers: Headers = {};
  const isGranted = verdict.granted !== undefined;
  for (const [unit, rate, taken] of [
    ['requests', 'rpm', 1],
    ['tokens', 'tpm', tokens],
  ] as const) {
    let least = Infinity;
    for (const { meter, reading } of gauged(verdict)) {
      const limit = meter[rate] ?? Infinity;
      const left = Math.max(0, limit - reading[unit] - (isGranted ? taken : 0));
      if (left >= least) continue;
      least = left;
      headers[`x-ratelimit-limit-${unit}`] = String(limit);
      headers[`x-ratelimit-remaining-${unit}`] = String(left);
      headers[`x-ratelimit-reset-${unit}`] = `${reading.waitSeconds || windowSeconds}s`;
    }
  }
  return headers;
}

/** Of the limits in the way, this names the one that will be for longest. */
export function limitRefusal(verdict: Verdict, claim: Claim, { levels }: Caller): Refusal {
  const [worst] = gauged(verdict)
    .flatMap(({ meter, reading }) =>
      [budgetObstacle(meter, reading, claim), rateObstacle(meter, reading, claim)].flatMap((obstacle) =>
        obstacle ? { ...obstacle, level: levels.find(({ id }) => id === meter.scopeId) } : [],
      ),
    )
    .sort((a, b) => Number(b.isLasting ?? false) - Number(a.isLasting ?? false) || b.waitSeconds - a.waitSeconds);
  const message = worst?.level
    ? `The ${worst.level.kind} ${quoted(worst.level.name)} ${worst.cause}.`
    : 'A limit has been reached.';
  return {
    ...refuse(429, worst?.code ?? 'rate_limit_exceeded', message),
    retryAfterSeconds: Math.max(1, worst?.waitSeconds ?? 1),
    headers: { ...rateLimitHeaders(verdict, claim), ...(worst?.isLasting && { 'x-should-retry': 'false' }) },
  };
}

const shrink = 'shorten the prompt, or lower `max_tokens` or `n`';

function rateObstacle(meter: Meter, reading: Reading, claim: Claim): Obstacle | undefined {
  const { tokens } = claim;
  const { rpm = 0, tpm = Infinity, concurrency = 0 } = meter;
  const { waitSeconds } = reading;
  if (tokens > tpm) {
    const cause = `may use ${tpm} tokens a minute, so this request for ${tokens} can never fit; ${shrink}`;
    return { code: 'request_exceeds_limit', cause, waitSeconds: windowSeconds, isLasting: true };
  }
  const code = 'rate_limit_exceeded';
  const whole = wholeOf(meter, claim);
  const share = (rate: Rate): string =>
    meter[rate] === whole[rate] ? '' : ` (one picker's share of ${whole[rate] ?? 0}, until Redis is back)`;
  switch (rateInTheWay(meter, reading, tokens)) {
    case 'rpm':
      return {
        code,
        cause: `has reached its limit of ${rpm} requests a minute${share('rpm')}`,
        waitSeconds,
        isLasting: rpm === 0,
      };
    case 'tpm':
      return {
        code,
        cause: `has used ${reading.tokens} of its ${tpm} tokens a minute${share('tpm')}, and this request needs ${tokens}`,
        waitSeconds,
      };
    case 'concurrency':
      return {
        code: 'concurrency_limit_exceeded',
        cause: `has reached its limit of ${concurrency} requests at once${share('concurrency')}`,
        waitSeconds: 1,
        isLasting: concurrency === 0,
      };
    case undefined:
      return undefined;
  }
}

function budgetObstacle(meter: Meter, reading: Reading, claim: Claim): Obstacle | undefined {
  const cheapest = claim.costsMicros.at(-1) ?? 0n;
  if (!meter.budget || canPay(meter, reading, cheapest)) return undefined;
  const { period, endsInMs, limitMicros, floorMicros } = wholeOf(meter, claim).budget ?? meter.budget;
  const [code, budget, cost] = ['budget_exceeded', `${toUnits(limitMicros)} units for ${period}`, toUnits(cheapest)];
  const untilNextPeriod = { code, waitSeconds: Math.ceil(endsInMs / 1000), isLasting: true };

  if (cheapest > limitMicros) {
    return {
      ...untilNextPeriod,
      cause: `has a budget of ${budget}, so this request for ${cost} can never fit; ${shrink}`,
    };
  }
  if (floorMicros + cheapest > limitMicros) {
    return {
      ...untilNextPeriod,
      cause: `has spent ${toUnits(floorMicros)} of its budget of ${budget}, and this request needs ${cost}`,
    };
  }
  const holder =
    limitMicros === meter.budget.limitMicros ? 'requests in progress' : 'other pickers until Redis is back';
  return { code, cause: `has the rest of its budget of ${budget} reserved by ${holder}`, waitSeconds: 5 };
}

/** Without Redis, what was enforced is only this picker's share. */
function wholeOf(enforced: Meter, { meters }: Claim): Meter {
  return meters.find(({ scopeId }) => scopeId === enforced.scopeId) ?? enforced;
}
