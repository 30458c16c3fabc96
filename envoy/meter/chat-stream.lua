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
