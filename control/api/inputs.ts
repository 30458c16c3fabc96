// What several routes take.
import { z } from 'zod';
import { settingNames, settings } from '../tenancy/scope.js';

export const time = z.iso
  .datetime({ offset: true, error: 'must be a time such as 2026-03-14T09:00:00Z' })
  .transform((text) => new Date(text))
  .refine((date) => date.getTime() >= 0 && date.getUTCFullYear() < 9999, 'must be from 1970 to 9998');

export const flag = z.stringbool().default(false);

/** Text that is only compared with what is stored. */
export const term = z.string().regex(/^[^\p{Cc}\p{Cs}]{1,600}$/u, 'must be one line of 1 to 600 characters');

export const patch = z.strictObject({
  set: settings.optional(),
  unset: z.array(z.enum(settingNames)).max(20).optional(),
});
