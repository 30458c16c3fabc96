import { messageOf } from '../../common/errors.js';
import type { Answer, Question } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { answerPings, ping } from '../checks/ibping.js';
import type { AgentConfig } from '../config.js';
import { isSound } from '../supervisor/records.js';
import type { Supervisor } from '../supervisor/supervisor.js';

type Reply = Partial<Pick<Answer, 'text' | 'cursor' | 'failure'>>;

export async function answer({ about }: Question, supervisor: Supervisor, config: AgentConfig): Promise<Reply> {
  const { ibping } = config.discovery;
  try {
    if (about.case === 'log') return await supervisor.readLog(about.value);
    if (about.case === 'ibPing') return { text: await ping(ibping, about.value) };
    if (about.case === 'ibListen') return await answerPings(ibping, about.value.ports).then(() => ({}));
    if (about.case === 'engineCheck' && isSound(about.value))
      return { text: await supervisor.checkEngine(about.value) };
    return { failure: 'this agent does not know the question; upgrade it' };
  } catch (error) {
    return { failure: messageOf(error) };
  }
}
