import type { Answer, Booking } from '../../picker/coordination/booking.js';
import type { Ticket } from '../../picker/scheduling/ticket.js';
import { ticket } from './virtual-picker.js';
import { type Member, VirtualTeam } from './virtual-team.js';

/** Three pickers on virtual time that have found each other: the model's coordinator, `a` and `b`. */
export function startTrio(endpoints: object[], admission: object = {}) {
  const team = new VirtualTeam(endpoints, { admission: { target_waiting_per_replica: 0.5, ...admission } });
  for (let i = 0; i < 3; i++) team.start().team.join();
  team.clock.advance(1000);
  const [coordinator] = team.coordinators;
  const [a, b] = team.members.filter((member) => member !== coordinator);
  const book = (member: Member, fields: Partial<Ticket> = {}) => {
    const answers: Answer[] = [];
    const booking = member.team.requester.book(ticket(fields), (answer) => answers.push(answer));
    team.clock.advance(5);
    return { booking, answers };
  };
  const scrape = (running: number) => {
    for (const member of team.members) member.scrape(member.fleet.replicas[0], { running, waiting: 0 });
  };
  /**
   * The order in which two tenants, queued on picker `a`, get five turns when the first ends like this.
   * The endpoints must have room for one request only.
   */
  const turnsAfter = (endFirst: (booking: Booking, answer: Answer) => void) => {
    const running = book(b);
    const queued = [...'aaaabbbb'].map((tenant) => ({
      tenant,
      ...book(a, { tenant, promptTokens: 50_000, isDivisible: true }),
    }));
    running.booking.end();
    const turns = [0, 1, 2, 3, 4].map((turn) => {
      team.clock.advance(5);
      const [{ tenant, booking, answers }] = queued.splice(queued.findIndex(replicaIn), 1);
      if (turn === 0) endFirst(booking, answers[0]);
      booking.end();
      return tenant;
    });
    return turns.join('');
  };
  return { team, clock: team.clock, coordinator, a, b, book, scrape, turnsAfter };
}

export const replicaIn = ({ answers: [answer] }: { answers: Answer[] }) =>
  answer?.kind === 'dispatch' ? answer.replicas[0].endpoint.id : answer?.reason;
