-- The meter runs inside Envoy on every successful reply, so that tokens never have to enter the picker. It leaves what it
-- sees in dynamic metadata, which the access log carries to a picker when the request ends.
--
-- It reads, from the namespace "llmgw":
--   withhold_usage   the picker asked for usage and the client did not, so the client must not see it
--   report_first_token   a notice for the pickers, if the prefill is long enough that they must hear of its end
-- It writes, to the namespace "llmgw.meter":
--   first_token_us   when the first event passed, in microseconds since 1970
--   progress         "EVENTS BYTES" so far, which prices a stream that is abandoned
--   usage            the engine's latest usage object, as JSON text
--   broken_after     the number of events, if the stream held an error event or stopped short
--   error_status     the status in that error event, or 500 if it gave none
--   done             [DONE] has passed
--
-- No code runs when a client disconnects, so everything is written as it passes.

local find, sub, byte, match = string.find, string.sub, string.byte, string.match

local MAX_LINE_BYTES = 256 * 1024 -- a longer line passes unread
local MAX_USAGE_BYTES = 4096
local QUOTE, BACKSLASH, LETTER_D = byte('"\\d', 1, 3)

local TRUNCATED = 'data: {"error":{"message":"The engine ended its reply before it was complete.",'
  .. '"type":"server_error","param":null,"code":"engine_truncated"}}\n\n'

local function record(handle, key, value)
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

-- Just enough JSON ----------------------------------------------------------------------------------------------------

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

-- The members of an event's error, if it has one. SGLang's may be the event itself.
local function error_in(members)
  if members.object and find(members.object.value, '^%s*"error"') then return members end
  if members.error and not find(members.error.value, "^%s*null") then return members_of(members.error.value) end
end

-- Streamed replies ----------------------------------------------------------------------------------------------------

local Stream = {}
Stream.__index = Stream

function Stream.new(handle, picked)
  return setmetatable({
    handle = handle,
    withhold_usage = picked.withhold_usage == true,
    report_first_token = picked.report_first_token,
    partial = "", -- the start of a line whose end has not arrived; held back only while withholding usage
    overlong = false, -- inside a line that outgrew MAX_LINE_BYTES
    drop_blank = false, -- the last line was dropped, so the blank one that ends its event goes too
    ended = false,
    events = 0,
    bytes = 0,
    next_report = 1,
  }, Stream)
end

-- Takes one whole line, with its line ending, and returns what the client gets in its place.
function Stream:read_line(line)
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
  local failure = error_in(members)
  if failure then
    self.ended = true
    record(self.handle, "error_status", failure.code and tonumber(failure.code.value) or 500)
    record(self.handle, "broken_after", self.events)
    return line
  end

  local usage = members.usage and match(members.usage.value, "^%s*(%b{})")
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
function Stream:count_events(text)
  local at = 1
  while at <= #text do
    if byte(text, at) == LETTER_D then self.events = self.events + 1 end
    at = find(text, "\n", at, true) + 1
  end
end

-- Takes a chunk, cut anywhere, and returns what the client gets in its place.
function Stream:read_chunk(chunk)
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

-- Reports after 1, 2, 4 … events and then every 256. The access log's byte count covers the rest.
function Stream:report_progress(sent_bytes)
  self.bytes = self.bytes + sent_bytes
  if self.events < self.next_report then return end
  if self.next_report == 1 then
    record(self.handle, "first_token_us", self.handle:timestampString(EnvoyTimestampResolution.MICROSECOND))
    if self.report_first_token then tell_picker(self.handle, self.report_first_token) end
  end
  record(self.handle, "progress", self.events .. " " .. self.bytes)
  self.next_report = self.events + math.min(self.events, 256)
end

-- What must follow the last chunk: anything held back, and an error if the engine stopped short, since clients take a
-- clean end of the stream for success.
function Stream:finish()
  local rest = self.partial ~= "" and self:read_line(self.partial) or ""
  if self.ended then return self.withhold_usage and rest or "" end
  record(self.handle, "broken_after", self.events)
  local client_is_mid_line = self.overlong or (self.partial ~= "" and not self.withhold_usage)
  return (client_is_mid_line and "\n\n" or "\n") .. TRUNCATED
end

local function meter_stream(handle, picked)
  local stream = Stream.new(handle, picked)
  local last_chunk, last_output
  for chunk in handle:bodyChunks() do
    local input = chunk:getBytes(0, chunk:length())
    last_chunk, last_output = chunk, stream:read_chunk(input)
    if last_output ~= input then chunk:setBytes(last_output) end
    stream:report_progress(#last_output)
  end
  -- The loop ends within Envoy's call for the last chunk, so that chunk can still be edited. Trailers would end it in a
  -- later call, but engines send none.
  local tail = stream:finish()
  if tail ~= "" and last_chunk then last_chunk:setBytes(last_output .. tail) end
end

-- Whole replies -------------------------------------------------------------------------------------------------------

-- Usage may stand anywhere in a reply of any size, so only the few bytes in which it could have begun are carried over.
local function meter_whole(handle)
  local carried = ""
  for chunk in handle:bodyChunks() do
    local text = carried .. chunk:getBytes(0, chunk:length())
    local keep_from = #text - #'"usage"' + 2
    local start, stop = find(text, '"usage"', 1, true)
    while start do
      local rest = sub(text, stop + 1, stop + MAX_USAGE_BYTES)
      local usage = match(rest, "^%s*:%s*(%b{})")
      if usage and find(usage, '"prompt_tokens"', 1, true) then record(handle, "usage", usage) end
      if not usage and #rest < MAX_USAGE_BYTES then keep_from = math.min(keep_from, start) end
      start, stop = find(text, '"usage"', stop + 1, true)
    end
    carried = sub(text, math.max(keep_from, 1))
  end
end

function envoy_on_response(handle)
  local headers = handle:headers()
  if headers:get(":status") ~= "200" then return end
  local picked = handle:streamInfo():dynamicMetadata():get("llmgw")
  if not picked or not picked.route then return end

  if find(headers:get("content-type") or "", "text/event-stream", 1, true) then
    headers:remove("content-length")
    meter_stream(handle, picked)
  else
    meter_whole(handle)
  end
end
