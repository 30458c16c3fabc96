import { create, type MessageInitShape } from '@bufbuild/protobuf';
import type { ServerDuplexStream } from '@grpc/grpc-js';
import {
  type AgentMessage,
  type Answer,
  AnswerSchema,
  type ControlMessage,
  ControlMessageSchema,
  type QuestionSchema,
  type ShardSpec,
} from '../../proto/gen/llmgw/v1/agent_link_pb.js';

export type AgentStream = ServerDuplexStream<AgentMessage, ControlMessage>;
export type ShardCommand = { case: 'start'; value: ShardSpec } | { case: 'drain' | 'stop'; value: string };
export type Query = NonNullable<MessageInitShape<typeof QuestionSchema>['about']>;

/** One stream from one agent. */
export class AgentSession {
  commandsSent = 0;
  #questions = 0;
  readonly #awaiting = new Map<number, (answer: Answer) => void>();

  constructor(
    private readonly stream: AgentStream,
    readonly installation: string,
    readonly release: string,
  ) {}

  send(message: MessageInitShape<typeof ControlMessageSchema>['message']): void {
    if (this.stream.writable) this.stream.write(create(ControlMessageSchema, { message }));
  }

  command(command: ShardCommand): void {
    this.commandsSent++;
    this.send(command);
  }

  /** It never rejects. */
  ask(about: Query, limitMs: number): Promise<Answer> {
    const id = ++this.#questions;
    return new Promise((resolve) => {
      const timer = setTimeout(
        () => this.answered(create(AnswerSchema, { id, failure: 'the agent gave no answer' })),
        limitMs,
      );
      this.#awaiting.set(id, (answer) => {
        clearTimeout(timer);
        resolve(answer);
      });
      this.send({ case: 'question', value: { id, about } });
    });
  }

  answered(answer: Answer): void {
    this.#awaiting.get(answer.id)?.(answer);
    this.#awaiting.delete(answer.id);
  }

  close(): void {
    this.stream.end();
    for (const id of this.#awaiting.keys()) this.answered(create(AnswerSchema, { id, failure: 'the agent has gone' }));
  }
}
