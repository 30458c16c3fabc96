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
