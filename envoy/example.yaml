# Rendered by `llmgw envoy-config`. Change the llmgw config and render again; do not edit.
node:
  id: llmgw-envoy
  cluster: llmgw
admin:
  address:
    socket_address:
      address: 127.0.0.1
      port_value: 9901
  ignore_global_conn_limit: true
layered_runtime:
  layers:
    - name: llmgw
      static_layer:
        envoy.reloadable_features.ext_proc_graceful_grpc_close: true
grpc_async_client_manager_config:
  max_cached_entry_idle_duration: 315360000s
overload_manager:
  refresh_interval: 0.25s
  resource_monitors:
    - name: envoy.resource_monitors.fixed_heap
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
        max_heap_size_bytes: 4294967296
    - name: envoy.resource_monitors.global_downstream_max_connections
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
        max_active_downstream_connections: 50000
  actions:
    - name: envoy.overload_actions.shrink_heap
      triggers:
        - name: envoy.resource_monitors.fixed_heap
          threshold:
            value: 0.9
    - name: envoy.overload_actions.stop_accepting_requests
      triggers:
        - name: envoy.resource_monitors.fixed_heap
          threshold:
            value: 0.95
dynamic_resources:
  ads_config:
    api_type: GRPC
    transport_api_version: V3
    grpc_services:
      - envoy_grpc:
          cluster_name: pickers
          retry_policy:
            retry_back_off:
              base_interval: 0.1s
              max_interval: 0.25s
static_resources:
  listeners:
    - name: gateway
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 8080
      enable_reuse_port: false
      per_connection_buffer_limit_bytes: 32768
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: gateway
                server_name: llmgw
                use_remote_address: true
                always_set_request_id_in_response: true
                normalize_path: true
                merge_slashes: true
                max_request_headers_kb: 60
                request_headers_timeout: 60s
                stream_idle_timeout: 6670s
                delayed_close_timeout: 5s
                http_protocol_options:
                  accept_http_10: true
                  default_host_for_http_10: llmgw
                http2_protocol_options:
                  max_concurrent_streams: 1024
                  initial_stream_window_size: 262144
                  initial_connection_window_size: 4194304
                route_config:
                  response_headers_to_remove:
                    - access-control-allow-origin
                    - access-control-allow-credentials
                    - keep-alive
                  virtual_hosts:
                    - name: gateway
                      domains:
                        - "*"
                      request_body_buffer_limit: 33554432
                      routes:
                        - name: streamed
                          match:
                            prefix: /
                            dynamic_metadata:
                              - filter: llmgw
                                path:
                                  - key: route
                                value:
                                  string_match:
                                    exact: streamed
                          route:
                            cluster: engines
                            timeout: 3600s
                            retry_policy:
                              retry_on: connect-failure,reset,retriable-status-codes
                              retriable_status_codes:
                                - 429
                                - 503
                              retry_back_off:
                                base_interval: 0.001s
                              per_try_idle_timeout: 120s
                        - name: whole
                          match:
                            prefix: /
                            dynamic_metadata:
                              - filter: llmgw
                                path:
                                  - key: route
                                value:
                                  string_match:
                                    exact: whole
                          route:
                            cluster: engines
                            timeout: 3600s
                            retry_policy:
                              retry_on: connect-failure,reset,retriable-status-codes
                              retriable_status_codes:
                                - 429
                                - 503
                              retry_back_off:
                                base_interval: 0.001s
                        - match:
                            path: /v1/chat/completions
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: POST|OPTIONS
                              - name: content-length
                                range_match:
                                  start: 0
                                  end: 1048577
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match:
                            path: /v1/completions
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: POST|OPTIONS
                              - name: content-length
                                range_match:
                                  start: 0
                                  end: 1048577
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match:
                            path: /v1/embeddings
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: POST|OPTIONS
                              - name: content-length
                                range_match:
                                  start: 0
                                  end: 1048577
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match:
                            path: /v1/responses
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: POST|OPTIONS
                              - name: content-length
                                range_match:
                                  start: 0
                                  end: 1048577
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match:
                            path: /v1/messages
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: POST|OPTIONS
                              - name: content-length
                                range_match:
                                  start: 0
                                  end: 1048577
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match:
                            path: /v1/messages/count_tokens
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: POST|OPTIONS
                              - name: content-length
                                range_match:
                                  start: 0
                                  end: 1048577
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match:
                            path: /v1/rerank
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: POST|OPTIONS
                              - name: content-length
                                range_match:
                                  start: 0
                                  end: 1048577
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match:
                            safe_regex:
                              regex: /v1/chat/completions|/v1/completions|/v1/embeddings|/v1/responses|/v1/messages|/v1/messages/count_tokens|/v1/rerank
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: POST|OPTIONS
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config:
                                "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute
                                overrides:
                                  grpc_service:
                                    envoy_grpc:
                                      cluster_name: pickers-large
                                    retry_policy:
                                      num_retries: 2
                                      retry_on: connect-failure,reset,refused-stream,unavailable,5xx
                                      retry_back_off:
                                        base_interval: 0.005s
                                      retry_host_predicate:
                                        - name: other-picker
                                          typed_config:
                                            "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                                      host_selection_retry_max_attempts: 5
                        - match:
                            path_separated_prefix: /v1/models
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: GET|HEAD|OPTIONS
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match:
                            path: /me
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: GET|HEAD|OPTIONS
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - match:
                            path: /healthz
                            headers:
                              - name: :method
                                string_match:
                                  safe_regex:
                                    regex: GET|HEAD|OPTIONS
                          route:
                            cluster: engines
                          typed_per_filter_config:
                            picker:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              config: {}
                        - name: not-found
                          match:
                            prefix: /
                          direct_response:
                            status: 404
                          typed_per_filter_config:
                            guard:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              disabled: true
                http_filters:
                  - name: meter
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          -- The meter runs inside Envoy on every successful reply, so that tokens never have to enter the picker. It leaves what it
                          -- sees in dynamic metadata, which the access log carries to a picker when the request ends. The files of this folder
                          -- are joined into one script, in the order that envoy/listener.ts gives.
                          --
                          -- It reads, from the namespace "llmgw":
                          --   api              which kind of request it was
                          --   withhold_usage   the picker asked for usage and the client did not, so the client must not see it
                          --   report_first_token   a notice for the pickers, if the prefill is long enough that they must hear of its end
                          -- It writes, to the namespace "llmgw.meter":
                          --   first_token_us   when the first event passed, in microseconds since 1970
                          --   progress         "EVENTS BYTES" so far, which prices a stream that is abandoned
                          --   usage            the engine's latest usage object, as JSON text
                          --   opening_usage    that of a Messages stream's first event, which the last one only amends
                          --   broken_after     the number of events, if the stream held an error event or stopped short
                          --   failure          that event's error as JSON text, from which the picker tells whose fault it is
                          --   done             the stream's last event has passed
                          --
                          -- No code runs when a client disconnects, so everything is written as it passes.

                          local find, sub, byte, match = string.find, string.sub, string.byte, string.match

                          local MAX_USAGE_BYTES = 4096
                          local MAX_LINE_BYTES = 256 * 1024 -- the most that is kept of a line; in a chat, a longer one passes unread
                          local TRUNCATED = '"error":{"message":"The engine ended its reply before it was complete.",'
                            .. '"type":"server_error","param":null,"code":"engine_truncated"}'

                          local function record(handle, key, value)
                            -- One string that is not UTF-8 would cost the whole batch of the access log, and all that the picker reads is ASCII.
                            if type(value) == "string" then value = string.gsub(value, "[\128-\255]", "?") end
                            handle:streamInfo():dynamicMetadata():set("llmgw.meter", key, value)
                          end

                          -- Calls llmgw.v1.Progress/FirstToken and does not wait. A notice is under 126 bytes, so each length fits in one byte.
                          local function tell_picker(handle, notice)
                            local message = string.char(0x0a, #notice) .. notice
                            local headers = {
                              [":method"] = "POST",
                              [":path"] = "/llmgw.v1.Progress/FirstToken",
                              [":authority"] = "pickers",
                              ["content-type"] = "application/grpc",
                            }
                            handle:httpCall("pickers", headers, string.char(0, 0, 0, 0, #message) .. message, 1000, true)
                          end

                          -- Reports after 1, 2, 4 … events and then every 256. The access log's byte count covers the rest.
                          local function report_progress(stream, sent_bytes)
                            stream.bytes = stream.bytes + sent_bytes
                            if stream.events < stream.next_report then return end
                            if stream.next_report == 1 then
                              record(stream.handle, "first_token_us", stream.handle:timestampString(EnvoyTimestampResolution.MICROSECOND))
                              if stream.report_first_token then tell_picker(stream.handle, stream.report_first_token) end
                            end
                            record(stream.handle, "progress", stream.events .. " " .. stream.bytes)
                            stream.next_report = stream.events + math.min(stream.events, 256)
                          end

                          -- A stream has `read_chunk` and `finish`, and counts its own `events`.
                          local function meter_stream(handle, picked, stream)
                            stream.handle, stream.report_first_token = handle, picked.report_first_token
                            stream.events, stream.bytes, stream.next_report = 0, 0, 1
                            local last_chunk, last_output
                            for chunk in handle:bodyChunks() do
                              local input = chunk:getBytes(0, chunk:length())
                              last_chunk, last_output = chunk, stream:read_chunk(input)
                              if last_output ~= input then chunk:setBytes(last_output) end
                              report_progress(stream, #last_output)
                            end
                            -- The loop ends within Envoy's call for the last chunk, so that chunk can still be edited. Trailers would end it in a
                            -- later call, but engines send none.
                            local tail = stream:finish()
                            if tail ~= "" and last_chunk then last_chunk:setBytes(last_output .. tail) end
                          end

                          -- Just enough JSON.

                          local QUOTE, BACKSLASH = byte('"\\', 1, 2)

                          -- The position after the string that opens at `at`, or nil if it never closes.
                          local function skip_string(text, at)
                            repeat
                              at = find(text, '["\\]', at + 1)
                              if not at then return nil end
                              local escaped = byte(text, at) == BACKSLASH
                              if escaped then at = at + 1 end
                            until not escaped
                            return at + 1
                          end

                          -- The object whose opening brace ends a match of `opening`, or nil if it never closes. `%b{}` would count the braces in
                          -- its strings.
                          local function object_after(text, opening)
                            local _, start = find(text, opening)
                            local at, depth = start, 0
                            while at do
                              local mark = sub(text, at, at)
                              if mark == "{" then depth = depth + 1 end
                              if mark == "}" then depth = depth - 1 end
                              if depth == 0 then return sub(text, start, at) end
                              if mark == '"' then at = skip_string(text, at) else at = at + 1 end
                              at = at and find(text, '[{}"]', at)
                            end
                          end

                          -- The members of the first object in `text`, by name: where each starts and stops, and its value's text.
                          local function members_of(text)
                            local members, depth, at = {}, 0, 1
                            local name, start, value_start
                            while at do
                              at = find(text, '[%[%]{}",:]', at)
                              if not at then break end
                              if byte(text, at) == QUOTE then
                                local after = skip_string(text, at)
                                if after and depth == 1 and not name then name, start = sub(text, at + 1, after - 2), at end
                                at = after
                              else
                                local mark = sub(text, at, at)
                                if depth == 1 and mark == ":" then
                                  value_start = at + 1
                                elseif depth == 1 and name and value_start and (mark == "," or mark == "}") then
                                  members[name] = { start = start, stop = at - 1, value = sub(text, value_start, at - 1) }
                                  name, value_start = nil, nil
                                end
                                if mark == "{" or mark == "[" then depth = depth + 1 end
                                if mark == "}" or mark == "]" then depth = depth - 1 end
                                at = at + 1
                              end
                            end
                            return members
                          end

                          local function without_member(text, member)
                            local before, after = sub(text, 1, member.start - 1), sub(text, member.stop + 1)
                            if sub(after, 1, 1) == "," then return before .. sub(after, 2) end
                            return (before:gsub(",%s*$", "")) .. after
                          end

                          -- Finds the object under a key at one depth of JSON that arrives in pieces, and keeps nothing else. A Responses reply
                          -- repeats the client's own tools and metadata, and those may have the same key.
                          local ObjectFinder = {}
                          ObjectFinder.__index = ObjectFinder

                          function ObjectFinder.new(key, wanted_depth, max_bytes)
                            local finder = { key = key, wanted_depth = wanted_depth, max_bytes = max_bytes, depth = 0, last_string = "", skip = 0 }
                            return setmetatable(finder, ObjectFinder)
                          end

                          -- Returns the object if it ends in this piece.
                          function ObjectFinder:read(text)
                            local at, copy_from, found = 1 + self.skip, 1, nil
                            while at <= #text do
                              local stop = find(text, self.in_string and '["\\]' or '[%[%]{}"]', at)
                              if self.in_string and #self.last_string <= #self.key then
                                self.last_string = self.last_string .. sub(text, at, math.min((stop or #text + 1) - 1, at + #self.key))
                              end
                              if not stop then break end
                              local mark = sub(text, stop, stop)
                              at = stop + 1
                              if mark == "\\" then
                                self.last_string, at = "is escaped", at + 1
                              elseif mark == '"' then
                                self.in_string = not self.in_string
                                if self.in_string then self.last_string = "" end
                              elseif mark == "{" or mark == "[" then
                                if mark == "{" and self.depth == self.wanted_depth and self.last_string == self.key then
                                  self.copy, copy_from = "", stop
                                end
                                self.depth = self.depth + 1
                              else
                                self.depth, self.last_string = self.depth - 1, ""
                                if self.copy and self.depth == self.wanted_depth then
                                  found, self.copy = self.copy .. sub(text, copy_from, stop), nil
                                end
                              end
                            end
                            self.skip = math.max(0, at - #text - 1)
                            self.copy = self.copy and #self.copy <= self.max_bytes and self.copy .. sub(text, copy_from) or nil
                            return found and #found <= self.max_bytes and found or nil
                          end

                          local function usage_finder(depth)
                            return ObjectFinder.new("usage", depth, MAX_USAGE_BYTES)
                          end

                          -- The error in an error event, as JSON text for the picker.

                          local MAX_ERROR_BYTES = 4096

                          -- Takes text that begins with a JSON value, and returns that value if it is a number or a name.
                          local function short_value(text)
                            text = sub(text or "", 1, 64)
                            return match(text, "^%s*([1-9]%d*)") or match(text, '^%s*("[%w_]+")') or "null"
                          end

                          -- Only what says most. An event's own type is "error", and an error's has an underscore.
                          local function summary_of(text)
                            local code, error_type = match(text, '"code"%s*:(.*)'), match(text, '"type"%s*:%s*("%l+_.*)')
                            return '{"code":' .. short_value(code) .. ',"type":' .. short_value(error_type) .. "}"
                          end

                          local function shortened(failure)
                            return #failure <= MAX_ERROR_BYTES and failure or summary_of(failure)
                          end

                          -- Takes a line of data, or its start. The error is a member of the event, or else the event itself.
                          local function failure_in(line)
                            local member = members_of(line).error
                            local failure = member and object_after(member.value, "^%s*{") or object_after(line, "^data:%s*{")
                            return failure and shortened(failure) or summary_of(line)
                          end

                          -- Streams of chat and completions: events without names, and then [DONE].

                          local LETTER_D = byte("d")

                          -- A quote inside a JSON string is escaped, so generated text cannot pass for this key. SGLang puts `"usage":null` in
                          -- every event, which must stay cheap.
                          local function mentions_usage(text)
                            local _, stop = find(text, '"usage"', 1, true)
                            while stop do
                              if find(text, '^%s*:%s*{', stop + 1) then return true end
                              _, stop = find(text, '"usage"', stop + 1, true)
                            end
                            return false
                          end

                          local function is_notable(text)
                            return mentions_usage(text) or find(text, '"error"', 1, true) or find(text, "[DONE]", 1, true)
                          end

                          -- SGLang's error may be the event itself.
                          local function is_error(members)
                            if members.object and find(members.object.value, '^%s*"error"') then return true end
                            return members.error ~= nil and not find(members.error.value, "^%s*null")
                          end

                          local ChatStream = {}
                          ChatStream.__index = ChatStream

                          function ChatStream.new(picked)
                            return setmetatable({
                              withhold_usage = picked.withhold_usage == true,
                              partial = "", -- the start of a line whose end has not arrived; held back only while withholding usage
                              overlong = false, -- inside a line that outgrew MAX_LINE_BYTES
                              drop_blank = false, -- the last line was dropped, so the blank one that ends its event goes too
                              ended = false,
                            }, ChatStream)
                          end

                          -- Takes one whole line, with its line ending, and returns what the client gets in its place.
                          function ChatStream:read_line(line)
                            if self.drop_blank then
                              self.drop_blank = false
                              if line == "\n" or line == "\r\n" then return "" end
                            end
                            if sub(line, 1, 5) ~= "data:" then return line end
                            if find(line, "^data: ?%[DONE%]%s*$") then
                              self.ended = true
                              record(self.handle, "done", true)
                              return line
                            end

                            local members = is_notable(line) and members_of(line) or {}
                            if is_error(members) then
                              self.ended = true
                              record(self.handle, "failure", failure_in(line))
                              record(self.handle, "broken_after", self.events)
                              return line
                            end

                            local usage = members.usage and object_after(members.usage.value, "^%s*{")
                            if usage and #usage <= MAX_USAGE_BYTES then record(self.handle, "usage", usage) end
                            if usage and (not members.choices or find(members.choices.value, "^%s*%[%s*%]")) then
                              self.drop_blank = self.withhold_usage
                              return self.withhold_usage and "" or line
                            end

                            -- llama.cpp's last completion event holds both the usage and the finish reason, so only the member can go.
                            self.events = self.events + 1
                            return usage and self.withhold_usage and without_member(line, members.usage) or line
                          end

                          -- The ordinary chunk: whole lines with nothing to note but their number.
                          function ChatStream:count_events(text)
                            local at = 1
                            while at <= #text do
                              if byte(text, at) == LETTER_D then self.events = self.events + 1 end
                              at = find(text, "\n", at, true) + 1
                            end
                          end

                          -- Takes a chunk, cut anywhere, and returns what the client gets in its place.
                          function ChatStream:read_chunk(chunk)
                            local at_line_start = self.partial == "" and not self.overlong and not self.drop_blank
                            if at_line_start and sub(chunk, -1) == "\n" and not is_notable(chunk) then
                              self:count_events(chunk)
                              return chunk
                            end

                            local text, output, at = self.partial .. chunk, {}, 1
                            while true do
                              local line_end = find(text, "\n", at, true)
                              if not line_end then break end
                              local line = sub(text, at, line_end)
                              output[#output + 1] = self.overlong and line or self:read_line(line)
                              self.overlong, at = false, line_end + 1
                            end
                            self.partial = sub(text, at)
                            if self.overlong or #self.partial > MAX_LINE_BYTES then
                              output[#output + 1] = self.partial
                              self.partial, self.overlong = "", true
                            end
                            return self.withhold_usage and table.concat(output) or chunk
                          end

                          -- What must follow the last chunk: anything held back, and an error if the engine stopped short, since clients take a
                          -- clean end of the stream for success.
                          function ChatStream:finish()
                            local rest = self.partial ~= "" and self:read_line(self.partial) or ""
                            if self.ended then return self.withhold_usage and rest or "" end
                            record(self.handle, "broken_after", self.events)
                            local client_is_mid_line = self.overlong or (self.partial ~= "" and not self.withhold_usage)
                            return (client_is_mid_line and "\n\n" or "\n") .. "data: {" .. TRUNCATED .. "}\n\n"
                          end

                          -- Streams of Responses and Messages, whose events have names. They are never edited, so a line of any length is read as it passes.

                          local HEAD_BYTES = 96 -- of a line; enough for any name

                          local USAGE_IN = {
                            message_start = { depth = 2, key = "opening_usage" },
                            message_delta = { depth = 1, key = "usage" },
                            ["response.completed"] = { depth = 2, key = "usage" },
                            ["response.incomplete"] = { depth = 2, key = "usage" },
                            ["response.failed"] = { depth = 2, key = "usage" },
                          }
                          local IS_LAST = { message_stop = true, ["response.completed"] = true, ["response.incomplete"] = true }

                          -- Some providers name an event of Responses only inside its data.
                          local function name_in(head)
                            return match(head, '^data:%s*{%s*"type"%s*:%s*"([%w._]+)"')
                          end

                          local function response_error_finder()
                            return ObjectFinder.new("error", 2, MAX_LINE_BYTES)
                          end

                          local NamedStream = {}
                          NamedStream.__index = NamedStream

                          function NamedStream.new()
                            return setmetatable({ head = "", name = "" }, NamedStream)
                          end

                          function NamedStream:end_line(head)
                            local name = match(head, "^event: ?(%S*)")
                            if name or find(head, "^\r?$") then
                              self.name, self.usage, self.failure = name or "", nil, nil
                              self.finder = USAGE_IN[name] and usage_finder(USAGE_IN[name].depth)
                              self.failure_finder = name == "response.failed" and response_error_finder()
                            elseif sub(head, 1, 5) == "data:" then
                              self:end_data(self.name ~= "" and self.name or name_in(head) or "", head)
                            end
                          end

                          function NamedStream:end_data(name, head)
                            if self.usage and USAGE_IN[name] then record(self.handle, USAGE_IN[name].key, self.usage) end
                            if name == "response.failed" then
                              -- It repeats the client's own fields, so nothing but its `error` is believed.
                              self:fail(shortened(self.failure or "{}"))
                            elseif name == "error" or (name == "" and find(head, '^data:%s*{%s*"error"')) then
                              self:fail(failure_in(head))
                            elseif IS_LAST[name] then
                              self.ended = true
                              record(self.handle, "done", true)
                            elseif sub(name, -5) == "delta" and not USAGE_IN[name] then
                              self.events = self.events + 1
                            end
                          end

                          function NamedStream:fail(failure)
                            self.ended = true
                            record(self.handle, "failure", failure)
                            record(self.handle, "broken_after", self.events)
                          end

                          -- The name may not have arrived yet, so the data is searched unless it is known to hold nothing.
                          function NamedStream:start_unnamed(name)
                            if name and not USAGE_IN[name] then return end
                            self.finder, self.failure_finder = usage_finder(2), response_error_finder()
                          end

                          function NamedStream:read_chunk(chunk)
                            local at = 1
                            while at <= #chunk do
                              local line_end = find(chunk, "\n", at, true)
                              local last = (line_end or #chunk + 1) - 1
                              local may_be_error = self.name == "error" or self.name == ""
                              local wanted = (may_be_error and MAX_LINE_BYTES or HEAD_BYTES) - #self.head
                              if wanted > 0 then self.head = self.head .. sub(chunk, at, math.min(last, at + wanted - 1)) end
                              if byte(self.head) == LETTER_D then
                                if self.name == "" and not self.finder then self:start_unnamed(name_in(self.head)) end
                                self.usage = self.finder and self.finder:read(sub(chunk, at, last)) or self.usage
                                self.failure = self.failure_finder and self.failure_finder:read(sub(chunk, at, last)) or self.failure
                              end
                              if not line_end then break end
                              self:end_line(self.head)
                              self.head, at = "", line_end + 1
                            end
                            return chunk
                          end

                          -- Both APIs' clients raise an error for this event.
                          function NamedStream:finish()
                            if self.ended then return "" end
                            record(self.handle, "broken_after", self.events)
                            return (self.head ~= "" and "\n\n" or "\n") .. 'event: error\ndata: {"type":"error",' .. TRUNCATED .. "}\n\n"
                          end

                          -- Replies that are not streamed.

                          -- Usage may stand anywhere in a reply of any size, so only the few bytes in which it could have begun are carried over.
                          local function meter_whole(handle)
                            local carried = ""
                            for chunk in handle:bodyChunks() do
                              local text = chunk:getBytes(0, chunk:length())
                              if carried ~= "" then text = carried .. text end
                              local keep_from = #text - #'"usage"' + 2
                              local start, stop = find(text, '"usage"', 1, true)
                              while start do
                                local rest = sub(text, stop + 1, stop + MAX_USAGE_BYTES)
                                local usage = object_after(rest, "^%s*:%s*{")
                                if usage and find(usage, '"prompt_tokens"', 1, true) then record(handle, "usage", usage) end
                                if not usage and #rest < MAX_USAGE_BYTES then keep_from = math.min(keep_from, start) end
                                start, stop = find(text, '"usage"', stop + 1, true)
                              end
                              -- It would begin with a quote. Among an embedding's numbers there is none, and the next chunk need not be copied.
                              carried = sub(text, find(text, '"', math.max(keep_from, 1), true) or #text + 1)
                            end
                          end

                          -- Dearer, but not misled by what a reply repeats of its request.
                          local function meter_whole_exactly(handle)
                            local finder = usage_finder(1)
                            for chunk in handle:bodyChunks() do
                              local usage = finder:read(chunk:getBytes(0, chunk:length()))
                              if usage then record(handle, "usage", usage) end
                            end
                          end

                          -- A picker cleans a provider's reply, which may name our account there or quote our key. This stands in for one that has died
                          -- since it sent the request.

                          local SAFE_HEADERS = { [":status"] = true, ["content-type"] = true, ["content-length"] = true, ["retry-after"] = true }

                          local function clean_unseen_reply(handle)
                            local headers, unsafe = handle:headers(), {}
                            for name in pairs(headers) do
                              if not SAFE_HEADERS[name] then unsafe[#unsafe + 1] = name end
                            end
                            for _, name in ipairs(unsafe) do headers:remove(name) end
                            if headers:get(":status") == "200" then return end

                            local body = '{"error":{"message":"The provider gave an error.","type":"server_error","param":null,"code":"engine_error"}}'
                            handle:body(true):setBytes(body)
                            handle:headers():replace("content-type", "application/json")
                            handle:headers():replace("content-length", #body)
                          end

                          function envoy_on_response(handle)
                            local picked = handle:streamInfo():dynamicMetadata():get("llmgw")
                            if not picked or not picked.route then return end
                            if find(picked.route, "^provider") and not handle:headers():get("x-llmgw-replica") then clean_unseen_reply(handle) end
                            local headers = handle:headers()
                            if headers:get(":status") ~= "200" then return end

                            local has_named_events = picked.api == "responses" or picked.api == "messages"
                            if find(headers:get("content-type") or "", "text/event-stream", 1, true) then
                              headers:remove("content-length")
                              meter_stream(handle, picked, has_named_events and NamedStream.new() or ChatStream.new(picked))
                            elseif has_named_events or picked.api == "rerank" then
                              meter_whole_exactly(handle)
                            else
                              meter_whole(handle)
                            end
                          end
                  - name: picker
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service:
                        envoy_grpc:
                          cluster_name: pickers
                        retry_policy:
                          num_retries: 2
                          retry_on: connect-failure,reset,refused-stream,unavailable,5xx
                          retry_back_off:
                            base_interval: 0.005s
                          retry_host_predicate:
                            - name: other-picker
                              typed_config:
                                "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                          host_selection_retry_max_attempts: 5
                      failure_mode_allow: true
                      message_timeout: 13s
                      max_message_timeout: 3010s
                      allow_mode_override: true
                      mutation_rules:
                        allow_envoy: true
                        allow_all_routing: true
                      processing_mode:
                        request_header_mode: SEND
                        request_body_mode: BUFFERED
                        response_header_mode: SEND
                        response_body_mode: NONE
                        response_trailer_mode: SEND
                      response_attributes:
                        - upstream.address
                        - upstream.request_attempt_count
                        - response.code_details
                      metadata_options:
                        receiving_namespaces:
                          untyped:
                            - envoy.lb
                            - llmgw
                    disabled: true
                  - name: guard
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                      rules:
                        action: ALLOW
                        policies:
                          picked:
                            permissions:
                              - any: true
                            principals:
                              - sourced_metadata:
                                  metadata_matcher:
                                    filter: envoy.lb
                                    path:
                                      - key: x-gateway-destination-endpoint
                                    value:
                                      present_match: true
                  - name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      suppress_envoy_headers: true
                local_reply_config:
                  mappers:
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code_details.startsWith('llmgw.')
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code_details.startsWith('rbac')
                      status_code: 503
                      headers_to_add:
                        - header:
                            key: retry-after
                            value: "1"
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: "The gateway cannot take requests right now: no picker answered."
                            type: overloaded_error
                            param: null
                            code: no_picker
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code == 404
                      status_code: 404
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: Unknown path or method. This gateway serves POST /v1/chat/completions, /v1/completions, /v1/embeddings, /v1/responses, /v1/messages, /v1/messages/count_tokens, /v1/rerank and GET /v1/models.
                            type: not_found_error
                            param: null
                            code: unknown_url
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code == 413
                      status_code: 413
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: The request body is over the limit of 33554432 bytes.
                            type: request_too_large
                            param: null
                            code: body_too_large
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code_details.startsWith('overload')
                      status_code: 503
                      headers_to_add:
                        - header:
                            key: retry-after
                            value: "1"
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: The gateway is short of memory and is refusing new requests.
                            type: overloaded_error
                            param: null
                            code: gateway_overloaded
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code == 408
                      status_code: 408
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: The request did not arrive in time.
                            type: invalid_request_error
                            param: null
                            code: request_timeout
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code == 504
                      status_code: 504
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: The engine did not answer in time.
                            type: timeout_error
                            param: null
                            code: engine_timeout
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code_details.startsWith('upstream_reset_after_response_started')
                      status_code: 502
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: The engine broke off its reply.
                            type: api_error
                            param: null
                            code: engine_truncated
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code == 502 && response.code_details.startsWith('upstream_reset')
                      status_code: 502
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: The engine's answer was not valid HTTP.
                            type: api_error
                            param: null
                            code: engine_error
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code == 503
                      status_code: 503
                      headers_to_add:
                        - header:
                            key: retry-after
                            value: "1"
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: No engine for this model could be reached.
                            type: overloaded_error
                            param: null
                            code: engine_unreachable
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code < 500
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: The request is not valid HTTP (%RESPONSE_CODE_DETAILS%).
                            type: invalid_request_error
                            param: null
                            code: bad_request
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && response.code == 501
                      status_code: 400
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: The request is not valid HTTP (%RESPONSE_CODE_DETAILS%).
                            type: invalid_request_error
                            param: null
                            code: bad_request
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: (request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens')) && true
                      status_code: 500
                      body_format_override:
                        json_format:
                          type: error
                          error:
                            message: The gateway could not complete the request (%RESPONSE_CODE_DETAILS%).
                            type: api_error
                            param: null
                            code: gateway_error
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code_details.startsWith('rbac')
                      status_code: 503
                      headers_to_add:
                        - header:
                            key: retry-after
                            value: "1"
                      body_format_override:
                        json_format:
                          error:
                            message: "The gateway cannot take requests right now: no picker answered."
                            type: server_error
                            param: null
                            code: no_picker
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code == 404
                      status_code: 404
                      body_format_override:
                        json_format:
                          error:
                            message: Unknown path or method. This gateway serves POST /v1/chat/completions, /v1/completions, /v1/embeddings, /v1/responses, /v1/messages, /v1/messages/count_tokens, /v1/rerank and GET /v1/models.
                            type: invalid_request_error
                            param: null
                            code: unknown_url
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code == 413
                      status_code: 413
                      body_format_override:
                        json_format:
                          error:
                            message: The request body is over the limit of 33554432 bytes.
                            type: invalid_request_error
                            param: null
                            code: body_too_large
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code_details.startsWith('overload')
                      status_code: 503
                      headers_to_add:
                        - header:
                            key: retry-after
                            value: "1"
                      body_format_override:
                        json_format:
                          error:
                            message: The gateway is short of memory and is refusing new requests.
                            type: server_error
                            param: null
                            code: gateway_overloaded
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code == 408
                      status_code: 408
                      body_format_override:
                        json_format:
                          error:
                            message: The request did not arrive in time.
                            type: invalid_request_error
                            param: null
                            code: request_timeout
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code == 504
                      status_code: 504
                      body_format_override:
                        json_format:
                          error:
                            message: The engine did not answer in time.
                            type: server_error
                            param: null
                            code: engine_timeout
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code_details.startsWith('upstream_reset_after_response_started')
                      status_code: 502
                      body_format_override:
                        json_format:
                          error:
                            message: The engine broke off its reply.
                            type: server_error
                            param: null
                            code: engine_truncated
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code == 502 && response.code_details.startsWith('upstream_reset')
                      status_code: 502
                      body_format_override:
                        json_format:
                          error:
                            message: The engine's answer was not valid HTTP.
                            type: server_error
                            param: null
                            code: engine_error
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code == 503
                      status_code: 503
                      headers_to_add:
                        - header:
                            key: retry-after
                            value: "1"
                      body_format_override:
                        json_format:
                          error:
                            message: No engine for this model could be reached.
                            type: server_error
                            param: null
                            code: engine_unreachable
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code < 500
                      body_format_override:
                        json_format:
                          error:
                            message: The request is not valid HTTP (%RESPONSE_CODE_DETAILS%).
                            type: invalid_request_error
                            param: null
                            code: bad_request
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code == 501
                      status_code: 400
                      body_format_override:
                        json_format:
                          error:
                            message: The request is not valid HTTP (%RESPONSE_CODE_DETAILS%).
                            type: invalid_request_error
                            param: null
                            code: bad_request
                    - filter:
                        extension_filter:
                          name: cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: "true"
                      status_code: 500
                      body_format_override:
                        json_format:
                          error:
                            message: The gateway could not complete the request (%RESPONSE_CODE_DETAILS%).
                            type: server_error
                            param: null
                            code: gateway_error
                access_log:
                  - name: settlement
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.HttpGrpcAccessLogConfig
                      common_config:
                        log_name: llmgw
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc:
                            cluster_name: pickers
                          retry_policy:
                            num_retries: 2
                            retry_on: connect-failure,reset,refused-stream,unavailable,5xx
                            retry_back_off:
                              base_interval: 0.005s
                            retry_host_predicate:
                              - name: other-picker
                                typed_config:
                                  "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                            host_selection_retry_max_attempts: 5
                        buffer_flush_interval: 0.1s
                        buffer_size_bytes: 1048576
  clusters:
    - name: engines
      type: EDS
      eds_cluster_config:
        eds_config:
          ads: {}
          resource_api_version: V3
          initial_fetch_timeout: 3s
      connect_timeout: 2s
      per_connection_buffer_limit_bytes: 65536
      circuit_breakers:
        thresholds:
          - max_connections: 1000000000
            max_pending_requests: 1000000000
            max_requests: 1000000000
            max_retries: 1000000000
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options:
            idle_timeout: 4s
          explicit_http_config:
            http_protocol_options: {}
      load_balancing_policy:
        policies:
          - typed_extension_config:
              name: picked-hosts
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.load_balancing_policies.override_host.v3.OverrideHost
                override_host_sources:
                  - metadata:
                      key: envoy.lb
                      path:
                        - key: x-gateway-destination-endpoint
                fallback_policy:
                  policies:
                    - typed_extension_config:
                        name: no-host
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.load_balancing_policies.subset.v3.Subset
                          fallback_policy: NO_FALLBACK
                          subset_selectors:
                            - keys:
                                - never-set
                          subset_lb_policy:
                            policies:
                              - typed_extension_config:
                                  name: unused
                                  typed_config:
                                    "@type": type.googleapis.com/envoy.extensions.load_balancing_policies.round_robin.v3.RoundRobin
    - name: pickers
      type: STATIC
      connect_timeout: 1s
      load_assignment:
        cluster_name: pickers
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address:
                      address: 127.0.0.1
                      port_value: 9002
      circuit_breakers:
        thresholds:
          - max_connections: 1000000000
            max_pending_requests: 1000000000
            max_requests: 1000000000
            max_retries: 1000000000
      common_lb_config:
        healthy_panic_threshold:
          value: 1
        update_merge_window: 0s
      health_checks:
        - grpc_health_check: {}
          timeout: 2s
          interval: 1s
          no_traffic_healthy_interval: 1s
          unhealthy_interval: 0.5s
          no_traffic_interval: 0.5s
          unhealthy_threshold: 2
          healthy_threshold: 1
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              connection_keepalive:
                interval: 1s
                timeout: 3s
    - name: pickers-large
      type: STATIC
      connect_timeout: 1s
      load_assignment:
        cluster_name: pickers-large
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address:
                      address: 127.0.0.1
                      port_value: 9002
      circuit_breakers:
        thresholds:
          - max_connections: 1000000000
            max_pending_requests: 1000000000
            max_requests: 1000000000
            max_retries: 1000000000
      common_lb_config:
        healthy_panic_threshold:
          value: 1
        update_merge_window: 0s
      health_checks:
        - grpc_health_check: {}
          timeout: 2s
          interval: 1s
          no_traffic_healthy_interval: 1s
          unhealthy_interval: 0.5s
          no_traffic_interval: 0.5s
          unhealthy_threshold: 2
          healthy_threshold: 1
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              connection_keepalive:
                interval: 1s
                timeout: 3s
