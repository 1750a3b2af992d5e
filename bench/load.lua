-- The script for wrk. Arguments: the file that holds the body, the path, the number of topics, and a name for this run.

function init(args)
  local file = assert(io.open(args[1], "rb"))
  wrk.method = "POST"
  wrk.body = file:read("*a")
  wrk.headers["Content-Type"] = "application/octet-stream"
  file:close()

  -- Requests are formatted ahead, so that wrk takes little of the shared CPU.
  local path = args[2]
  requests, turn = {}, 0
  for n = 1, path:find("{key}") and 1000 or math.max(1, tonumber(args[3])) do
    requests[n] = wrk.format(nil, (path:gsub("{key}", "order-" .. n):gsub("{topic}", n)))
  end
  if requests[1]:find("{unique}") then
    -- The number that replaces a mark is as long as the mark, so Content-Length stays right.
    wrk.body = wrk.body:gsub("{unique}", "{unique}" .. args[4])
    pieces = {}
    for piece in (wrk.format(nil, (path:gsub("{unique}", "{unique}" .. args[4]))) .. "{unique}"):gmatch("(.-){unique}") do
      pieces[#pieces + 1] = piece
    end
  end
  if path:find("transaction=") then
    commitEachPrepared(path:match("^(.*)/messages"))
  end
end

-- wrk sends a connection's next request right after its reply, so each connection prepares and commits in turn.
function commitEachPrepared(topic)
  local prepared = {}
  local before, after = wrk.format("POST", topic .. "/transactions/{id}/commit", {}, ""):match("^(.-){id}(.*)$")
  committed = 0
  response = function(_, _, body)
    if body:find('"state":"committed"', 1, true) then
      committed = committed + 1
    else
      prepared[#prepared + 1] = body:match('"transaction":"(.-)"')
    end
  end
  nextCommit = function()
    local id = table.remove(prepared)
    return id and before .. id .. after
  end
end

function nextCommit() end

function setup(thread)
  onlyThread = thread
end

function request()
  turn = turn + 1
  return nextCommit() or pieces and table.concat(pieces, string.format("%08d", turn)) or requests[turn % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    'RESULT {"replies":%d,"refused":%d,"broken":%d,"micros":%d,"p50":%d,"p99":%d}\n',
    onlyThread:get("committed") or summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, latency:percentile(50), latency:percentile(99)))
end
