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
local ERROR_DEPTH = { error = 1, ["response.failed"] = 2 }

-- Some providers name an event of Responses only inside its data.
local function name_in(head)
  return match(head, '^data:%s*{%s*"type"%s*:%s*"([%w._]+)"')
end

-- For an error that is the event itself, or is too long to keep. A failed response begins with the client's own fields.
local function error_in_head(name, head)
  if name == "response.failed" then return "{}" end
  return error_summary(match(head, '"code"%s*:(.*)'), match(head, '"type"%s*:%s*("%l+_.*)'))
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
    self.finder = USAGE_IN[name] and ObjectFinder.new("usage", USAGE_IN[name].depth)
    self.failure_finder = ERROR_DEPTH[name] and ObjectFinder.new("error", ERROR_DEPTH[name])
  elseif sub(head, 1, 5) == "data:" then
    self:end_data(self.name ~= "" and self.name or name_in(head) or "", head)
  end
end

function NamedStream:end_data(name, head)
  if self.usage and USAGE_IN[name] then record(self.handle, USAGE_IN[name].key, self.usage) end
  if ERROR_DEPTH[name] or (name == "" and find(head, '^data:%s*{%s*"error"')) then
    self.ended = true
    record(self.handle, "failure", self.failure or error_in_head(name, head))
    record(self.handle, "broken_after", self.events)
  elseif IS_LAST[name] then
    self.ended = true
    record(self.handle, "done", true)
  elseif sub(name, -5) == "delta" and not USAGE_IN[name] then
    self.events = self.events + 1
  end
end

-- The name may not have arrived yet, so the data is searched unless it is known to hold nothing.
function NamedStream:start_unnamed(name)
  if name and not USAGE_IN[name] then return end
  self.finder, self.failure_finder = ObjectFinder.new("usage", 2), ObjectFinder.new("error", 2)
end

function NamedStream:read_chunk(chunk)
  local at = 1
  while at <= #chunk do
    local line_end = find(chunk, "\n", at, true)
    local last = (line_end or #chunk + 1) - 1
    if #self.head < HEAD_BYTES then self.head = self.head .. sub(chunk, at, math.min(last, at + HEAD_BYTES)) end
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
