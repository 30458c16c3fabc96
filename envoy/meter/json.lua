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
