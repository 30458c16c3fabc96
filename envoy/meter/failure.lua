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
