import { Server } from '@grpc/grpc-js';
import type { Config } from '../../common/config/schema.js';
import { linkOptions, listen, serviceDefinition } from '../../common/grpc.js';
import { PickerLink } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import type { Publisher } from './publisher.js';

export async function servePickers(config: Config['control'], publisher: Publisher): Promise<Server> {
  const server = new Server(linkOptions);
  server.addService(serviceDefinition(PickerLink), { connect: publisher.serve.bind(publisher) });
  await listen(server, 'control.listen', config);
  return server;
}
