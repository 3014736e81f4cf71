# Turns the results of bench/compare into a Markdown table. The last result of each kind counts.

def shown:
  if . == null then ""
  elif . >= 1000 then "\(round / 1000 | floor | shown),\(1000 + round % 1000 | tostring | .[1:])"
  elif . >= 100 then round | tostring
  else . * 10 | round / 10 | tostring
  end;

# `gain` takes [ours, Apache's] and says how many times better ours is.
def row($workload; $title; figure; gain):
  [("ours", "apache") as $peer | map(select(.workload == $workload and .peer == $peer)) | last | figure]
  | select(any)
  | (if all(. != null and . > 0) then "\(gain | shown)x" else "" end) as $gain
  | "| \($title) | \(.[0] | shown) | \(.[1] | shown) | \($gain) |";

def more($workload; $title; figure): row($workload; $title; figure; .[0] / .[1]);
def less($workload; $title; figure): row($workload; $title; figure; .[1] / .[0]);

def load($workload; $title):
  more($workload; "**\($title)**, messages a second"; .rate),
  less($workload; "&emsp;server CPU for each, µs"; .server.cpu_us_per_message),
  less($workload; "&emsp;latency at p99, ms"; .latency_ms.p99),
  less($workload; "&emsp;memory, MiB"; .server.anonymous_mib);

"| | Ours, fsync on | Apache, fsync off | Ours is better by |",
"|---|--:|--:|--:|",
less("start"; "Launch to first accepted send, ms"; .launch_ms),
less("start"; "Idle memory, MiB"; .idle_mib),
load("send"; "Send"),
load("pull"; "Pull"),
load("pop"; "Pop and ack"),
load("transaction"; "Transaction with commit"),
load("timer"; "Timer send"),
load("grpc-send"; "gRPC send"),
load("grpc-receive"; "gRPC receive and ack"),
load("replicated"; "Send to a SYNC_MASTER"),
less("lateness"; "Timer lateness at p50, ms"; .lateness_ms.p50),
less("lateness"; "Timer lateness at p99, ms"; .lateness_ms.p99),
less("lateness"; "Timers that came early"; .early),
less("timer-memory"; "Memory with 100,000 pending timers, MiB"; .few_timers_mib),
less("timer-memory"; "Memory with 10,000,000 pending timers, MiB"; .many_timers_mib),
less("timer-memory"; "&emsp;while they are sent, MiB"; .server.anonymous_mib),
less("lite-memory"; "Memory with 1,000,000 lite topics, MiB"; .lite_topics_mib),
less("lite-memory"; "&emsp;while they are made, MiB"; .server.anonymous_mib)
