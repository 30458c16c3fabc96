-- Continues `redis.lua`. A picker tells of requests that Redis has missed or lost. They were admitted, so no limit is checked.

-- The parts of a hold for the windows that the request is still in.
local function count_late(admitted)
  local parts, second = {}, math.floor((now_ms - admitted.ageMs) / 1000)
  for _, scope_id in ipairs(admitted.windows) do
    local part = { window = key_of('window', scope_id), second = second }
    local _, _, from = slide(part.window)
    if second >= from then
      count(part, from, admitted.tokens)
      table.insert(parts, part)
    end
  end
  return parts
end

local function window_parts(hold)
  local parts = {}
  for _, part in ipairs(hold.parts) do
    if part.window then
      table.insert(parts, { window = part.window, second = part.second })
    end
  end
  return parts
end

-- A budget gains only what the floor cannot show. So a request that has ended adds nothing here.
local function reopen(id, hold, running)
  hold.cost = running.costMicros
  for _, meter in ipairs(running.meters) do
    local part = {}
    if meter.concurrency then
      part.running = key_of('running', meter.scopeId)
      occupy(part, id)
    end
    if meter.budget then
      part.budget = budget_key(meter)
      redis.call('SET', part.budget, '0', 'NX', 'PX', meter.budget.endsInMs + DAY_MS)
      redis.call('INCRBY', part.budget, running.aheadMicros)
    end
    table.insert(hold.parts, part)
  end
end

local function mark_ahead(id, hold, ahead)
  for _, part in ipairs(hold.parts) do
    if part.budget and ahead ~= '0' and redis.call('HSETNX', part.budget .. ':ahead', id, ahead) == 1 then
      redis.call('HINCRBY', part.budget .. ':ahead', 'total', ahead)
      redis.call('PEXPIRE', part.budget .. ':ahead', KEEP_HOLDS_MS)
    end
  end
end

local function restore(id, admitted, running)
  local hold = open_hold(id)
  if not hold then
    local note = read_note(id)
    if note and note.early then
      keep(id, { tokens = admitted.tokens, cost = '0', parts = count_late(admitted) })
      return settle(id, note.early)
    elseif note and not (note.lapsed and running) then
      return
    end
    hold = { tokens = admitted.tokens, cost = '0', parts = note and window_parts(note.lapsed) or count_late(admitted) }
    if running then
      reopen(id, hold, running)
    end
  end

  -- If it has ended and this picker does not know how, the hold waits for the picker that does, or lapses.
  keep(id, hold)
  if running then
    mark_ahead(id, hold, running.aheadMicros)
  else
    release(id, hold)
  end
end

function operations.restore()
  for _, entry in ipairs(call.entries) do
    if entry.admitted then
      restore(entry.requestId, entry.admitted, entry.running)
    end
    if entry.used then
      settle(entry.requestId, entry.used)
    end
  end
end
