import { expect, test } from 'vitest';
import { VirtualPicker } from '../../test/harness/virtual-picker.js';
import { toCoordinator } from '../coordination/messages.js';
import { readRequest } from '../openai/request.js';
import { ticketFor } from './intake.js';

test.each([
  [{ max_tokens: '1' }, true],
  [{ max_tokens: 1 }, undefined],
  [{}, undefined],
])('a coordinator learns whether an engine may run past %j', (caps, isCapLoose) => {
  const { fleet } = new VirtualPicker([{}]);
  const { router, models } = fleet.snapshot;
  const request = readRequest('chat', Buffer.from(JSON.stringify({ model: 'm', ...caps })), router);
  const asked = { requestId: 'r', request, caller: { tenant: 't' }, model: models.get('m'), headers: new Map() };
  const sent = JSON.stringify({ kind: 'ask', id: 1, ticket: ticketFor(fleet, asked) });
  expect(toCoordinator.parse(JSON.parse(sent)).ticket.isCapLoose).toBe(isCapLoose);
});
