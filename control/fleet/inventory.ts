import { suggest } from '../../common/suggest.js';
import { AdminError } from '../errors.js';
import { Changes } from '../store/changes.js';
import type { NodeRow } from '../store/fleet.js';
import type { Store } from '../store/store.js';
import { LiveNode } from './live-node.js';
import type { Intent } from './node.js';
import { fleetTimeMs } from './time.js';

const auditedAs: Readonly<Record<Intent, string>> = {
  active: 'node.uncordon',
  cordoned: 'node.cordon',
  draining: 'node.drain',
  emptying: 'node.drain',
};

/** The known nodes. The store has only who they are and what is wanted of them, so that a restart knows whom to wait for. */
export class Inventory {
  /** The store knew no node, and nobody has yet said that it is the right one. Until then nothing is written to it. */
  isBlank = false;
  readonly #nodes = new Map<string, LiveNode>();
  #stored = new Map<string, string>();
  #revokedKeys = new Set<string>();
  /** The nodes of those that have been seen since the last write. */
  readonly #newKeys = new Map<string, string>();
  readonly #changes: Changes;

  constructor(private readonly store: Store) {
    this.#changes = new Changes(store);
  }

  /** At the start, and after a restore. */
  load(): Promise<void> {
    return this.#changes.inTurn(async () => {
      const rows = await this.store.tables.fleet.nodes();
      this.#revokedKeys = await this.store.tables.fleet.revokedKeys();
      this.#stored = new Map();
      this.isBlank = rows.length === 0;
      for (const { id, intent, is_lost } of rows) {
        const node = this.#nodes.get(id) ?? new LiveNode(id, intent, is_lost, fleetTimeMs());
        node.intent = intent;
        this.#nodes.set(id, node);
      }
    });
  }

  get nodes(): LiveNode[] {
    return [...this.#nodes.values()];
  }

  /** For people: `gpu-2` comes before `gpu-10`. */
  get nodesByName(): LiveNode[] {
    return this.nodes.sort((a, b) => a.id.localeCompare(b.id, 'en', { numeric: true }));
  }

  get(id: string): LiveNode | undefined {
    return this.#nodes.get(id);
  }

  find(id: string): LiveNode {
    const node = this.#nodes.get(id);
    if (node) return node;
    throw new AdminError('not_found', `no node is named \`${id}\`; ${suggest(id, [...this.#nodes.keys()].sort())}`);
  }

  isRevoked(fingerprint: string): boolean {
    return this.#revokedKeys.has(fingerprint);
  }

  /** It needs no store, so agents can report while that is down. */
  admit(id: string, keyFingerprint: string | undefined): LiveNode {
    if (keyFingerprint !== undefined) this.#newKeys.set(keyFingerprint, id);
    const node = this.#nodes.get(id) ?? new LiveNode(id, 'active', false, fleetTimeMs());
    this.#nodes.set(id, node);
    return node;
  }

  get isStored(): boolean {
    return this.nodes.every(({ id }) => this.#stored.has(id));
  }

  /** Stores what has changed. */
  flush(): Promise<void> {
    return this.#changes.inTurn(async () => {
      await this.#storeKeys();
      for (const row of this.isBlank ? [] : this.nodes.map(rowOf)) {
        if (this.#stored.get(row.id) === JSON.stringify(row)) continue;
        await this.store.tables.fleet.saveNode(row);
        this.#stored.set(row.id, JSON.stringify(row));
      }
    });
  }

  setIntent(actor: string, id: string, intent: Intent): Promise<LiveNode> {
    return this.#changes.inTurn(async () => {
      const node = this.find(id);
      await this.#changes.commit({
        async write({ fleet, audit }) {
          await fleet.saveNode({ ...rowOf(node), intent });
          await audit.add([
            { actor, action: auditedAs[intent], target: id, details: { intent: { from: node.intent, to: intent } } },
          ]);
        },
        isStored: async ({ fleet }) => (await fleet.nodes()).some((row) => row.id === id && row.intent === intent),
        adopt() {
          node.intent = intent;
          if (intent === 'active') node.quarantine.lift();
        },
      });
      return node;
    });
  }

  /** It also takes a node that has only been invited. */
  remove(actor: string, id: string): Promise<void> {
    return this.#changes.inTurn(async () => {
      const node = this.#nodes.get(id);
      if (node?.presence === 'connected' && node.shards.length > 0)
        throw new AdminError('conflict', `${id} still runs replicas; first \`llmgw-ctl drain ${id}\``);
      await this.#storeKeys();
      await this.#changes.commit({
        write: async ({ fleet, audit }) => {
          if (!(await fleet.removeNode(id))) this.find(id);
          await audit.add([{ actor, action: 'node.remove', target: id }]);
          return fleet.revokedKeys();
        },
        isStored: async ({ fleet }, revoked) =>
          (await fleet.nodes()).every((row) => row.id !== id) && (await fleet.revokedKeys()).size >= revoked.size,
        adopt: (revoked) => {
          const session = this.#nodes.get(id)?.session;
          this.#revokedKeys = revoked;
          this.#nodes.delete(id);
          this.#stored.delete(id);
          session?.close();
        },
      });
    });
  }

  async #storeKeys(): Promise<void> {
    for (const [fingerprint, id] of this.#newKeys) {
      await this.store.tables.fleet.addKey(fingerprint, id);
      this.#newKeys.delete(fingerprint);
    }
  }
}

function rowOf({ id, intent, presence }: LiveNode): NodeRow {
  return { id, intent, is_lost: presence === 'lost' };
}
