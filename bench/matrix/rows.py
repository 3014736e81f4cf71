"""The rows of the matrix, in the order in which they run. Each differs from `send` or `pull` in one thing."""

from dataclasses import dataclass

from stages import APACHE, APACHE_FSYNC, DUBBO, GRPC, INGRESS, OURS, PROXY

WORK, THROUGH, AT, OTHER = "Work", "Through", "At", "Other"
BOTH, ALL = (APACHE, OURS), (APACHE, APACHE_FSYNC, OURS)


@dataclass(frozen=True)
class Row:
    name: str
    section: str
    title: str
    # What follows `rocketmq bench`.
    arguments: str = ""
    stage: str = "plain"
    peers: tuple[str, ...] = BOTH
    # The function of measure.py that runs it.
    method: str = "load"
    # How many times the usual backlog it needs.
    backlog: int = 0
    # Whether a proxy in cluster mode stands before the broker.
    proxy: bool = False
    # The row whose figures for Apache stand in for its own, or set its offered rate.
    versus: str = ""
    # The function of limits.py that bounds it, and its arguments.
    limit: tuple[str, int, int] | None = None
    # Whether it writes so much that our server starts afresh after it.
    bulky: bool = False


SEND, BULK = "send --topic normal", "send --topic normal --no-verify"
USUAL, TENFOLD = "--topic backlog-1 --existing --no-verify", "--topic backlog-10 --existing --no-verify"
GRPC_SEND = "grpc-send --topic normal --no-verify --endpoint 127.0.0.1:"
GRPC_RECEIVE = "grpc-receive --backlog 30000 --no-verify --endpoint 127.0.0.1:"
CALLS, TRIPLE = (f"dubbo --providers {scheme}://127.0.0.1:{DUBBO}" for scheme in ["dubbo", "tri"])
KIB, MIB = 1 << 10, 1 << 20

# fmt: off
ROWS = [
    Row("idle", OTHER, "Idle", method="idle"),
    Row("route", WORK, "Route look-up", "ask route --topic normal"),
    Row("send", WORK, "Send", SEND, peers=ALL, limit=("disk", 256, KIB)),
    Row("binary", THROUGH, "Send, binary headers", f"{SEND} --binary"),
    Row("128B", AT, "Send, 128 B", f"{SEND} --size 128"),
    Row("1-connection", AT, "Send, one at a time", f"{SEND} -c 1 -i 1", peers=ALL, limit=("lone_send", 1, KIB)),
    Row("64-connections", AT, "Send, 64 connections", f"{SEND} -c 64 -i 1", peers=ALL, limit=("disk", 64, KIB)),
    Row("deliver", OTHER, "Send to delivery", "deliver --topic normal", method="delivery", versus="send",
        limit=("disk", 16, KIB)),
    Row("deliver-fsync", OTHER, "Send to delivery, both with fsync", "deliver --topic normal",
        peers=(APACHE_FSYNC, OURS), method="delivery", versus="send"),
    Row("pull", WORK, "Pull", f"pull {USUAL}", backlog=1),
    Row("tag", WORK, "Pull by tag, 1 in 4", f"pull {USUAL} --filter tag", backlog=1),
    Row("sql", WORK, "Pull by SQL92, 1 in 4", f"pull {USUAL} --filter sql", backlog=1),
    Row("pop", WORK, "Pop and ack", f"pop {USUAL}", backlog=1),
    Row("fifo-pop", WORK, "FIFO pop and ack", f"pop {USUAL} --fifo", backlog=1),
    Row("find", WORK, "Look-up by key", f"find {USUAL} -i 8", backlog=1),
    Row("queues", WORK, "Listing of a topic's queues", "ask queues --topic backlog-1 -i 8", backlog=1),
    Row("100-groups", AT, "Pull, 100 groups", f"pull {USUAL} --groups 100", backlog=1),
    Row("cold", WORK, "Pull, cold", f"pull {USUAL}", method="cold", backlog=1, limit=("cold_read", 1, KIB)),
    Row("cli", THROUGH, "The command line: list the topics", method="command_line"),
    Row("console", THROUGH, "The console: list the topics", peers=(OURS,), method="console"),
    Row("fifo", WORK, "FIFO send", "fifo --topic fifo"),
    Row("lite", WORK, "Send to 1,000 lite topics", "lite --topic lite"),
    Row("5000-connections", AT, "Send, 5,000 connections", f"{SEND} -c 5000 -i 1", bulky=True),
    Row("batch", WORK, "Batch send, 32", f"{BULK} --batch 32 -i 8", peers=ALL, limit=("disk", 1024, KIB), bulky=True),
    Row("64KiB", AT, "Send, 64 KiB", f"{BULK} --size {64 * KIB} -i 8",
        peers=ALL, limit=("disk", 32, 64 * KIB), bulky=True),
    Row("4MiB", AT, "Send, 4 MiB", f"{BULK} --size {4 * MIB - KIB} -i 1",
        peers=ALL, limit=("disk", 4, 4 * MIB - KIB), bulky=True),
    Row("ingress", THROUGH, "Send, remoting ingress", f"{BULK} --ingress 127.0.0.1:{INGRESS}", proxy=True),
    Row("cluster-send", THROUGH, "gRPC send, cluster mode", f"{GRPC_SEND}{PROXY}", proxy=True),
    Row("cluster-receive", THROUGH, "gRPC receive and ack, cluster mode", f"{GRPC_RECEIVE}{PROXY}", proxy=True),
    Row("10x-pull", AT, "Pull, tenfold backlog", f"pull {TENFOLD}", backlog=10),
    Row("10x-pop", AT, "Pop and ack, tenfold backlog", f"pop {TENFOLD}", backlog=10),
    Row("10x-find", AT, "Look-up by key, tenfold backlog", f"find {TENFOLD} -i 8", backlog=10),
    Row("10x-send", AT, "Send, tenfold backlog", SEND, backlog=10, bulky=True),
    # These leave work behind that would disturb the rows above.
    Row("lateness", OTHER, "Timer lateness", "timer --topic timers --delay 1s --spread 1s", method="lateness"),
    Row("transaction", WORK, "Transaction with commit", "transaction --topic transactions"),
    Row("timer", WORK, "Timer send", "timer --topic timers --delay 1h --no-verify"),
    Row("10000-topics", AT, "Send, 10,000 topics", f"{BULK} --topics 10000", method="many_topics"),
    Row("topics", WORK, "Listing of 10,000 topics", "ask topics --topic normal -i 1", method="many_topics"),

    Row("grpc-send", THROUGH, "gRPC send, local mode", f"{GRPC_SEND}{GRPC}", "local-proxy"),
    Row("grpc-receive", THROUGH, "gRPC receive and ack, local mode", f"{GRPC_RECEIVE}{GRPC}", "local-proxy"),
    Row("secured", THROUGH, "Send, TLS with ACL", SEND, "secured"),
    Row("replicated", WORK, "Send, with a synchronous replica", SEND, "replicated"),
    Row("tiered", WORK, "Pull from a tier, cold", f"pull {USUAL}", "tiered", (OURS,), "tiered", backlog=1),
    Row("embedded", THROUGH, "Send, in process", "client --no-verify", "none", (OURS,), "embedded", versus="send"),
    Row("hessian", WORK, "Hessian2, an order there and back", "hessian", "none", method="hessian"),
    Row("dubbo", WORK, "Dubbo call", f"{CALLS} -i 32", "dubbo"),
    Row("dubbo-64", AT, "Dubbo call, 64 connections", f"{CALLS} -c 64 -i 1", "dubbo"),
    Row("dubbo-1", AT, "Dubbo call, one at a time", f"{CALLS} -c 1 -i 1", "dubbo", limit=("round_trip", 1, KIB)),
    Row("triple", THROUGH, "Dubbo call, Triple", f"{TRIPLE} -i 32", "triple"),
]
# fmt: on
