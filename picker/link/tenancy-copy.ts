import { create } from '@bufbuild/protobuf';
import { chunksOf } from '../../common/chunks.js';
import { type Update, UpdateSchema } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import { Directory } from '../access/directory.js';
import { Ledger, Totals } from '../usage/ledger.js';

/** All that control has told this picker. */
export class TenancyCopy {
  /** Undefined until a first snapshot. Till then no key can be called invalid. */
  version: bigint | undefined;
  directory = new Directory();
  readonly ledger = new Ledger();
  storedBatch = '';
  pickers = 1;

  /** Takes all the parts of one update, so that no request sees half of it. */
  apply(parts: readonly Update[]): void {
    for (const {
      startsSnapshot,
      restoredVersion,
      scopes,
      removedScopes,
      spend,
      version,
      storedBatch,
      pickers,
    } of parts) {
      if (startsSnapshot)
        [this.directory, this.ledger.stored, this.ledger.history] = [new Directory(), new Totals(), restoredVersion];
      for (const id of removedScopes) this.directory.remove(id);
      for (const scope of scopes) this.directory.set(scope);
      for (const { scopeId, period, micros } of spend) this.ledger.stored.set(scopeId, period, BigInt(micros));
      [this.version, this.storedBatch, this.pickers] = [version, storedBatch, Math.max(1, pickers)];
    }
    for (const totals of [this.ledger.stored, this.ledger.spooled]) totals.forgetBefore(Date.now());
  }

  /** The parts of an update that would bring an empty picker to this state. Nothing may be applied while they are read. */
  *snapshot(): Generator<Update> {
    const part = (fields: Parameters<typeof create<typeof UpdateSchema>>[1]): Update => create(UpdateSchema, fields);
    yield part({ startsSnapshot: true, restoredVersion: this.ledger.history, hasMore: true });
    for (const scopes of chunksOf(this.directory.scopes.values(), 500)) yield part({ scopes, hasMore: true });
    for (const totals of chunksOf(this.ledger.stored, 500)) {
      yield part({ spend: totals.map((total) => ({ ...total, micros: String(total.micros) })), hasMore: true });
    }
    yield part({ version: this.version, storedBatch: this.storedBatch, pickers: this.pickers });
  }
}
