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
