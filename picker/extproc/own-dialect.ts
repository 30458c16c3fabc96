import { destination, pickerNamespace, queueGraceMs } from '../../common/envoy-contract.js';
import { asBuffer } from '../../common/bytes.js';
import type { ProcessingRequest } from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { encodeNote, type RequestNote } from '../usage/request-note.js';
import type { Exchange } from './exchange.js';
import { readHeaders } from './headers.js';
import {
  answer,
  changed,
  clearRouteCache,
  type Metadata,
  replaceMessage,
  reply,
  sendReplyBody,
  trailers,
  waitLonger,
  withMetadata,
} from './replies.js';
import type { Dialect, Route, Step } from './step.js';

/** For the Envoy that llmgw configures. It buffers the request's body, and meters the reply itself. */
export class OwnDialect implements Dialect {
  constructor(
    private readonly exchange: Exchange,
    private readonly stream: { write(response: Buffer): unknown },
  ) {}

  hear({ request, attributes }: ProcessingRequest): Step | undefined {
    const { exchange } = this;
    switch (request.case) {
      case 'requestHeaders':
        return exchange.onRequestHeaders(readHeaders(request.value), !request.value.endOfStream);
      case 'requestBody':
        return exchange.onRequestBody(asBuffer(request.value.body));
      case 'responseHeaders': {
        const said = attributes['envoy.filters.http.ext_proc'] ?? {};
        return exchange.onResponseHeaders(readHeaders(request.value), !request.value.endOfStream, {
          address: said['upstream.address'],
          attempts: said['upstream.request_attempt_count'],
          hasAnswered: said['response.code_details'] === 'via_upstream',
        });
      }
      case 'responseBody':
        return exchange.onErrorBody(asBuffer(request.value.body));
      case 'requestTrailers':
      case 'responseTrailers':
        this.stream.write(trailers(request.case));
        return undefined;
      case undefined:
        throw new Error('Envoy sent a message of an unknown kind');
    }
  }

  say(step: Step): void {
    this.stream.write(messageFor(step));
  }

  end(): void {
    this.exchange.onEnd();
  }
}

function messageFor(step: Step): Buffer {
  switch (step.kind) {
    case 'answer':
      return answer(step, step.note && noted(step.note));
    case 'send-body':
      // If the request ends before a decision, this is all that the log will know of it.
      return reply('requestHeaders', changed(step), withMetadata(noted(step.note)));
    case 'keep-waiting':
      // A little longer than the picker would wait, so that its answer comes first.
      return waitLonger(step.limitMs + queueGraceMs);
    case 'route':
      return routeMessage(step);
    case 'pass-reply':
      return reply('responseHeaders', [...changed(step), step.body && replaceMessage]);
    case 'send-error':
      return reply('responseHeaders', changed(step), sendReplyBody);
    case 'replace-error':
      return reply('responseBody', changed(step));
  }
}

function noted(note: RequestNote): Metadata {
  return { [pickerNamespace]: { note: encodeNote(note) } };
}

/** Has Envoy match its routes again, now on this metadata. */
function routeMessage(route: Route): Buffer {
  const { api, addresses, name, withholdsUsage, firstTokenNotice, note } = route;
  // With more retries than addresses, the client would see "no healthy upstream" for the last engine's answer.
  const set = { 'x-envoy-max-retries': String(addresses.length - 1), ...route.set };
  const metadata = withMetadata({
    [destination.namespace]: { [destination.key]: addresses.join(',') },
    [pickerNamespace]: {
      api,
      route: name,
      withhold_usage: withholdsUsage,
      report_first_token: firstTokenNotice,
      note: encodeNote(note),
    },
  });
  return reply('requestBody', [...changed({ set, body: route.body }), clearRouteCache], metadata);
}
