// The kinds of value in a config file. YAML is read with every scalar as text, and the key's kind decides what the
// text means, so `retries: "2"` is a number and `name: 3.10` keeps its zero.
import { isIP } from 'node:net';
import { z } from 'zod';
import { type Address, parseAddress } from '../address.js';
import { commaList } from '../comma-list.js';
import { suggest } from '../suggest.js';

type Scalar<T> = z.ZodType<T, string>;

/** What the reference and editors are told of a kind of value: JSON Schema, and in `x-values` its form in words. */
type Shown = z.GlobalMeta;

const textual = ['string', 'number', 'boolean'];

/** For a kind whose text an editor can check. A reference may stand in for any of it. */
function written(types: readonly string[], pattern: string): Shown {
  return { type: ['string', ...types], pattern: `^\\s*(${pattern})\\s*$|\\$\\{` };
}

/** `expected` completes "… must be". Messages never repeat the value, which may be a secret in the wrong place. */
export function scalar<T>(expected: string, read: (text: string) => T | undefined, shown: Shown = {}): Scalar<T> {
  const message = `must be ${expected}`;
  return z
    .string({ error: message })
    .transform((text, context) => {
      const value = read(text.trim());
      if (value !== undefined) return value;
      context.addIssue({ code: 'custom', message });
      return z.NEVER;
    })
    .meta({ type: textual, 'x-values': expected, ...shown });
}

function matching(pattern: RegExp, expected: string, inShort = expected): Scalar<string> {
  return scalar(expected, (text) => (pattern.test(text) ? text : undefined), { 'x-values': inShort });
}

function within(value: number, min: number, max: number): number | undefined {
  return value >= min && value <= max ? value : undefined;
}

export const text = matching(/^.{1,4096}$/, 'one line of text, up to 4,096 characters', 'text');

/** Names travel in HTTP headers and metric labels. */
export const name = matching(/^[\x21-\x7e]{1,256}$/, '1 to 256 ASCII characters without spaces', 'name');

export const secret = matching(/^[\x21-\x7e]{1,4096}$/, '1 to 4,096 ASCII characters without spaces', 'secret');

export const metricName = matching(/^[a-z_:][\w:]{0,255}$/i, 'a Prometheus metric name, or `none`', 'metric name');

export const origin = matching(/^(\*|https?:\/\/[\w.:[\]-]{1,255})$/, '`*` or an origin such as `https://app.example`');

export const sha256 = matching(
  /^[\da-f]{64}$/i,
  "a key's SHA-256 in 64 hex digits; `llmgw keygen` makes one",
  '64 hex digits',
).transform((digits) => digits.toLowerCase());

export const boolean = scalar(
  '`true` or `false`',
  (text) => (/^(true|yes|on)$/i.test(text) ? true : /^(false|no|off)$/i.test(text) ? false : undefined),
  { type: ['string', 'boolean'] },
);

function numeric(type: 'integer' | 'number', digits: RegExp, [min, max]: [number, number]): Scalar<number> {
  const [form, grouped] = [
    new RegExp(`^(${digits.source})$`),
    (limit: number): string => limit.toLocaleString('en-US'),
  ];
  return scalar(
    `a ${type === 'integer' ? 'whole ' : ''}number from ${min} to ${max}`,
    (text) => (form.test(text) ? within(Number(text.replaceAll('_', '')), min, max) : undefined),
    {
      ...written([type], digits.source),
      minimum: min,
      maximum: max,
      'x-values': `${type}, ${grouped(min)} to ${grouped(max)}`,
    },
  );
}

export function integer(min: number, max: number): Scalar<number> {
  return numeric('integer', /-?\d+(_\d+)*/, [min, max]);
}

export function number(min: number, max: number): Scalar<number> {
  return numeric('number', /-?(\d+(_\d+)*\.?\d*|\.\d+)([eE]\d+)?/, [min, max]);
}

export function oneOf<const Choice extends string>(choices: readonly Choice[]): z.ZodType<Choice> {
  return z.enum(choices, {
    error: ({ input }) => `has no such choice; ${suggest(typeof input === 'string' ? input : '', choices)}`,
  });
}

type Units = Readonly<Record<string, number>>;

const amountAndUnit = /(\d+(?:_\d+)*(?:\.\d+)?) ?([a-zA-Z]*)/;
const wholeQuantity = new RegExp(`^${amountAndUnit.source}$`);

function inBaseUnits(text: string, units: Units): number {
  const [, amount = 'none', unit = ''] = wholeQuantity.exec(text.toLowerCase()) ?? [];
  return Math.round(Number(amount.replaceAll('_', '')) * (units[unit] ?? NaN));
}

function quantity(kind: { noun: string; examples: string; units: Units }, min: string, max: string): Scalar<number> {
  const { noun, examples, units } = kind;
  return scalar(
    `a ${noun} from ${min} to ${max}, such as ${examples}`,
    (text) => within(inBaseUnits(text, units), inBaseUnits(min, units), inBaseUnits(max, units)),
    { ...written(['number'], amountAndUnit.source), 'x-values': `\`${min}\` to \`${max}\`` },
  );
}

const durations = {
  noun: 'duration',
  examples: '`500ms`, `30s` or `5m`',
  units: { '': 1000, ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 },
};

export interface Duration {
  readonly ms: number;
}

/** A bare number counts seconds. */
export function duration(min: string, max: string): Scalar<Duration> {
  return quantity(durations, min, max).transform((ms) => ({ ms }));
}

const sizes = {
  noun: 'size',
  examples: '`512KiB` or `32MiB`',
  units: { '': 1, b: 1, kb: 1e3, mb: 1e6, gb: 1e9, tb: 1e12, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30, tib: 2 ** 40 },
};

export function size(min: string, max: string): Scalar<{ readonly bytes: number }> {
  return quantity(sizes, min, max).transform((bytes) => ({ bytes }));
}

const address: Scalar<Address> = scalar('`host:port`, with a port from 1 to 65535', parseAddress, {
  'x-values': '`host:port`',
});

/** One item, several with commas between them, or a list. */
export function oneOrMore<Item extends z.ZodType>(item: Item, max: number): z.ZodType<z.output<Item>[]> {
  return z
    .preprocess((value) => (typeof value === 'string' ? commaList(value) : (value ?? [])), list(item, max))
    .meta({ type: ['array', 'string', 'null'] });
}

export function addresses(max: number): z.ZodType<Address[]> {
  return oneOrMore(address, max).refine(({ length }) => length > 0, 'must have at least one `host:port`');
}

export const listenAddress: Scalar<Address> = scalar(
  '`IP:port`, or `":port"` for every interface, with a port from 1 to 65535',
  (text) => {
    const parsed = parseAddress(text);
    return parsed && isIP(parsed.host) !== 0 ? parsed : undefined;
  },
  { 'x-values': '`IP:port`' },
);

/** People paste the base URL that their OpenAI client uses, so `/v1` may follow the origin. */
export function originOf(text: string): string | undefined {
  const url = URL.parse(text);
  return url && url.port !== '0' && url.href.replace(/\/+(v1\/*)?$/, '') === url.origin ? url.origin : undefined;
}

export const engineUrl = scalar('`http://HOST:PORT`, with no user name and no path but `/v1`', (text) => {
  const origin = originOf(text);
  return origin?.startsWith('http:') ? origin : undefined;
});

/** Gives it without a last slash. */
export const providerUrl = scalar(
  'a base URL such as `https://api.example/v1`, with no user name and no query',
  (text) => {
    const url = text.length <= 2048 ? URL.parse(text) : null;
    const isPlain = url?.protocol === 'https:' && url.port !== '0' && url.href === url.origin + url.pathname;
    return isPlain ? url.href.replace(/\/+$/, '') : undefined;
  },
);

export const databaseUrl = scalar(
  'a URL such as `postgres://USER:PASSWORD@HOST:PORT`, with special characters percent-encoded',
  (text) => (text.length <= 4096 && /^postgres(ql)?:$/.test(URL.parse(text)?.protocol ?? '') ? text : undefined),
);

/** A mapping with known keys. Its message for unknown keys has one line for each, in their order. */
export function mapping<Shape extends z.ZodRawShape>(
  shape: Shape,
  advice: Readonly<Record<string, string>> = {},
): z.ZodObject<Shape, z.core.$strict> {
  const advised = new Map(Object.entries(advice));
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys.map((key) => advised.get(key) ?? suggest(key, Object.keys(shape))).join('\n')
        : 'must be a mapping of `key: value` lines',
  });
}

/** A mapping that may be left out or left empty, because all its keys have defaults. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  return z
    .preprocess((value) => value ?? {}, mapping(shape))
    .meta({ type: ['object', 'null'] })
    .prefault({});
}

export function list<Item extends z.ZodType>(item: Item, max: number): z.ZodArray<Item> {
  return z.array(item, { error: 'must be a list, such as `[a, b]`' }).max(max, `must have at most ${max} entries`);
}

/** A list that is empty if it is left out, or if all its entries are commented out. */
export function entries<Item extends z.ZodType>(item: Item, max: number): z.ZodType<z.output<Item>[]> {
  return list(item, max)
    .nullish()
    .transform((items) => items ?? []);
}

/** A mapping whose keys the user names. It is empty if it is left out. */
export function named<Item extends z.ZodType>(item: Item, max: number): z.ZodType<Record<string, z.output<Item>>> {
  return z
    .record(name, item, { error: 'must be a mapping whose keys are ASCII names without spaces' })
    .refine((given) => Object.keys(given).length <= max, `must have at most ${max} entries`)
    .meta({ maxProperties: max })
    .nullish()
    .transform((given) => given ?? {});
}

/** For TLS files of which the client's certificate is optional. */
export const certWithKey = z.refine<{ cert?: string; key?: string }>(
  ({ cert, key }) => (cert === undefined) === (key === undefined),
  'must have both `cert` and `key`, or neither',
);
