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
