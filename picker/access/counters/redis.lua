-- Rate windows, concurrency and budgets for one organisation. Each call is atomic, so a claim takes all its meters or none.
-- memory.ts does the same for one picker, and one test suite holds the two together.
--
-- KEYS[1] is the sorted set of open holds, by when they lapse. The other keys begin with its name, and so share its slot:
--   :holds                  hash   what each open hold has reserved
--   :window:SCOPE           hash   `requests` and `tokens` of the last minute; `rS` and `tS` for each second S since `from`
--   :running:SCOPE          set    request ids
--   :budget:SCOPE:PERIOD:H  int    micro-units spent and reserved
--   :budget:…:ahead         hash   by request id and as `total`, what restored holds reserve beyond what the floor shows
--   :note:ID                text   for a minute, how a request ended, so that `restore` counts none twice
-- KEYS[2] never exists. While a slot moves, its keys are on two nodes, and both refuse a call that names a missing key beside another.
-- Money travels as text, because Lua's numbers would round it. Only comparisons go through them.

local WINDOW_SECONDS = 60
local HOLD_MS = 30000
local NOTE_MS = (WINDOW_SECONDS + 5) * 1000
local MARK_MS = 60000
local DAY_MS = 86400000
-- The holds must outlast any budget that they are part of.
local KEEP_HOLDS_MS = 33 * DAY_MS

local lapses, holds = KEYS[1], KEYS[1] .. ':holds'
local call = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now_ms = call.nowMs or time[1] * 1000 + math.floor(time[2] / 1000)
local now_second = math.floor(now_ms / 1000)

local function numbers(key, ...)
  local values = redis.call('HMGET', key, ...)
  return tonumber(values[1]) or 0, tonumber(values[2]) or 0, tonumber(values[3])
end

local function slide(key)
  local requests, tokens, from = numbers(key, 'requests', 'tokens', 'from')
  local oldest = now_second - WINDOW_SECONDS
  if from and from >= oldest then
    return requests, tokens, from
  end
  if not from or from < oldest - WINDOW_SECONDS then
    redis.call('DEL', key)
    return 0, 0, oldest
  end
  for second = from, oldest - 1 do
    local its_requests, its_tokens = numbers(key, 'r' .. second, 't' .. second)
    requests, tokens = requests - its_requests, tokens - its_tokens
    redis.call('HDEL', key, 'r' .. second, 't' .. second)
  end
  redis.call('HSET', key, 'requests', requests, 'tokens', tokens, 'from', oldest)
  return requests, tokens, oldest
end

local function add_to_window(part, requests, tokens)
  if requests ~= 0 then
    redis.call('HINCRBY', part.window, 'r' .. part.second, requests)
    redis.call('HINCRBY', part.window, 'requests', requests)
  end
  redis.call('HINCRBY', part.window, 't' .. part.second, tokens)
  redis.call('HINCRBY', part.window, 'tokens', tokens)
end

local function count(part, from, tokens)
  redis.call('HSET', part.window, 'from', from)
  add_to_window(part, 1, tokens)
  redis.call('EXPIRE', part.window, WINDOW_SECONDS + 2)
end

local function open_hold(id)
  local text = redis.call('HGET', holds, id)
  return text and cjson.decode(text)
end

-- A note has `lapsed`, the hold, if it was given up; `early`, what was used, if there was no hold to settle; else it is empty.
local function read_note(id)
  local text = redis.call('GET', lapses .. ':note:' .. id)
  return text and cjson.decode(text)
end

local function write_note(id, note)
  redis.call('SET', lapses .. ':note:' .. id, cjson.encode(note), 'PX', NOTE_MS)
end

local function keep(id, hold)
  redis.call('HSET', holds, id, cjson.encode(hold))
  redis.call('ZADD', lapses, now_ms + HOLD_MS, id)
  redis.call('PEXPIRE', holds, KEEP_HOLDS_MS)
  redis.call('PEXPIRE', lapses, KEEP_HOLDS_MS)
end

local function release(id, hold)
  for _, part in ipairs(hold.parts) do
    if part.running then
      redis.call('SREM', part.running, id)
    end
    local ahead = part.budget and redis.call('HGET', part.budget .. ':ahead', id)
    if ahead then
      redis.call('HDEL', part.budget .. ':ahead', id)
      redis.call('HINCRBY', part.budget .. ':ahead', 'total', '-' .. ahead)
    end
  end
end

-- Returns the hold, if it was open.
local function close(id, cost)
  redis.call('ZREM', lapses, id)
  local hold = open_hold(id)
  if not hold then
    return
  end
  redis.call('HDEL', holds, id)
  release(id, hold)
  for _, part in ipairs(hold.parts) do
    if part.budget and redis.call('EXISTS', part.budget) == 1 then
      redis.call('DECRBY', part.budget, hold.cost)
      redis.call('INCRBY', part.budget, cost)
    end
  end
  return hold
end

local function settle(id, used)
  local hold = close(id, used.costMicros)
  if not hold then
    local note = read_note(id)
    if not note then
      return write_note(id, { early = used })
    elseif not note.lapsed then
      return
    end
    hold = note.lapsed
  end
  for _, part in ipairs(hold.parts) do
    if part.window and redis.call('HEXISTS', part.window, 't' .. part.second) == 1 then
      add_to_window(part, used.isVoid and -1 or 0, used.tokens - hold.tokens)
    end
  end
  write_note(id, {})
end

local function key_of(kind, scope_id)
  return lapses .. ':' .. kind .. ':' .. scope_id
end

local function budget_key(meter)
  return key_of('budget', meter.scopeId) .. ':' .. meter.budget.period .. ':' .. meter.budget.history
end

local function occupy(part, id)
  redis.call('SADD', part.running, id)
  redis.call('PEXPIRE', part.running, KEEP_HOLDS_MS)
end

-- A place is freed through its hold, so if Redis has evicted the holds, nothing else would ever free it.
local function free_orphan(running)
  local id = redis.call('SRANDMEMBER', running)
  return id and redis.call('HEXISTS', holds, id) == 0 and redis.call('SREM', running, id) == 1
end

local function read(meter)
  local scope = { requests = 0, tokens = 0, running = 0, used = '0', wait = 0, fits = true, part = {} }
  local part = scope.part

  if meter.rpm or meter.tpm then
    part.window = key_of('window', meter.scopeId)
    scope.requests, scope.tokens, scope.from = slide(part.window)
    -- After a failover the clock may be behind. A bucket before `from` would never leave the window.
    part.second = math.max(now_second, scope.from)
    local requests, tokens = scope.requests + 1, scope.tokens + call.tokens
    for second = scope.from, part.second do
      if requests <= (meter.rpm or math.huge) and tokens <= (meter.tpm or math.huge) then
        break
      end
      scope.fits = false
      local its_requests, its_tokens = numbers(part.window, 'r' .. second, 't' .. second)
      if its_requests > 0 then
        requests, tokens = requests - its_requests, tokens - its_tokens
        scope.wait = second + WINDOW_SECONDS + 1 - now_second
      end
    end
  end

  if meter.concurrency then
    part.running = key_of('running', meter.scopeId)
    scope.running = redis.call('SCARD', part.running)
    while scope.running >= meter.concurrency and free_orphan(part.running) do
      scope.running = scope.running - 1
    end
    scope.fits = scope.fits and scope.running < meter.concurrency
  end

  local budget = meter.budget
  if budget then
    part.budget = budget_key(meter)
    scope.used, scope.limit = redis.call('GET', part.budget), tonumber(budget.limitMicros)
    -- Without `ahead`, what was spent during an outage would hide behind the reservations that are open.
    local ahead = redis.call('HGET', part.budget .. ':ahead', 'total') or '0'
    if not scope.used or tonumber(scope.used) < tonumber(budget.floorMicros) + tonumber(ahead) then
      redis.call('SET', part.budget, budget.floorMicros, 'PX', budget.endsInMs + DAY_MS)
      redis.call('INCRBY', part.budget, ahead)
      scope.used = redis.call('GET', part.budget)
    end
  end
  return scope
end

local function first_affordable(scopes)
  for index, text in ipairs(call.costsMicros) do
    local cost, fits = tonumber(text), true
    for _, scope in ipairs(scopes) do
      fits = fits and scope.fits and (cost == 0 or not scope.limit or tonumber(scope.used) + cost <= scope.limit)
    end
    if fits then
      return index
    end
  end
end

local function take(scopes, cost)
  local parts = {}
  for i, scope in ipairs(scopes) do
    local part = scope.part
    parts[i] = part
    if part.window then
      count(part, scope.from, call.tokens)
    end
    if part.running then
      occupy(part, call.requestId)
    end
    if part.budget then
      redis.call('INCRBY', part.budget, cost)
    end
  end
  keep(call.requestId, { tokens = call.tokens, cost = cost, parts = parts })
end

-- `restore.lua` adds one more. The script ends by running the one that the call names.
local operations = {}

-- Returns which cost was taken, from 1, or 0; and then each meter's reading.
function operations.reserve()
  -- A hold that is not renewed has lost its picker. Whatever its request did cost will come back as part of the floor.
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', lapses, 0, now_ms, 'LIMIT', 0, 500)) do
    write_note(id, { lapsed = close(id, '0') })
  end

  local scopes, reply = {}, {}
  for i, meter in ipairs(call.meters) do
    local scope = read(meter)
    scopes[i], reply[i + 1] = scope, { scope.requests, scope.tokens, scope.running, scope.used, scope.wait }
  end
  -- A claim can be so late that its request has been restored or settled. No one waits for its reply.
  local is_late = open_hold(call.requestId) or read_note(call.requestId)
  reply[1] = not is_late and first_affordable(scopes) or 0
  if reply[1] > 0 then
    take(scopes, call.costsMicros[reply[1]])
  end
  return reply
end

function operations.renew()
  for _, id in ipairs(call.requestIds) do
    redis.call('ZADD', lapses, 'XX', now_ms + HOLD_MS, id)
  end
end

function operations.release()
  release(call.requestId, open_hold(call.requestId) or { parts = {} })
end

function operations.settle_all()
  for _, entry in ipairs(call.entries) do
    settle(entry.requestId, entry.used)
  end
end

-- Pickers that get the same mark count in the same place.
function operations.mark()
  local key = KEYS[1] .. ':mark'
  local mark = redis.call('GET', key) or call.offer
  redis.call('SET', key, mark, 'PX', MARK_MS)
  return mark
end
