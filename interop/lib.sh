# shellcheck shell=bash
# What a suite sources: a scratch folder, ports of its own, servers that end with it, and reporting.
#
# A suite prints one line for each case, starting with PASS, FAIL or SKIP. It reads
# INTEROP_AGAINST (ours or apache), INTEROP_SMOKE and INTEROP_ONLY, which interop/run sets.

set -euo pipefail
# shellcheck source=interop/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"

export INTEROP_AGAINST=${INTEROP_AGAINST:-ours}
WORK=$(mktemp -d -t interop.XXXXXX)
mkdir "$WORK/conf"

# The command that starts a JVM. Its home is the scratch folder, where clients keep logs and offsets.
JAVA=(java "${QUICK_JVM[@]}" -Xmx1g -Dfile.encoding=UTF-8 "-Duser.home=$WORK" "-Drocketmq.home.dir=$WORK"
  "--add-opens=java.base/"{java.nio,sun.nio.ch,jdk.internal.ref,java.lang}"=ALL-UNNAMED")

# --- Cases

in_smoke() { [[ -n ${INTEROP_SMOKE-} ]]; }
against_apache() { [[ $INTEROP_AGAINST == apache ]]; }

# skip_suite REASON: ends a suite that has nothing to run in this mode.
skip_suite() {
  echo "SKIP $1"
  exit 0
}

# check NAME COMMAND...: a case that passes if COMMAND succeeds.
check() {
  local name=$1 output
  shift
  [[ $name =~ ${INTEROP_ONLY-} ]] || return 0
  if output=$("$@" 2>&1); then
    echo "PASS $name"
  else
    printf 'FAIL %s\n    %s\n' "$name" "${output//$'\n'/$'\n    '}"
    outcome=1
  fi
}

# run_cases COMMAND...: runs a program that reports its own cases; the suite goes on if it fails.
run_cases() {
  timeout --foreground 600 "$@" || {
    echo "ended with status $?: ${*: -1}"
    outcome=1
  }
}

# --- Ports

# Each running suite locks a block of 100 ports below the ephemeral range.
for ((next_port = 23000; ; next_port += 100)); do
  ((next_port < 32000)) || die "every block of ports is taken"
  exec {ports_lock}>"$CACHE/ports-$next_port.lock"
  flock --nonblock "$ports_lock" && break
  exec {ports_lock}>&-
done

# take_port VARIABLE: sets it to a port of this suite's, 25 times at most. The two ports below it
# and the one above are free too, as a broker needs.
take_port() {
  printf -v "$1" %d $((next_port + 2))
  next_port=$((next_port + 4))
}

# --- Processes

declare -A pid_of
outcome=0

# start NAME READY COMMAND...: runs COMMAND in the background, with its output in $WORK/NAME.log,
# and waits until a line of it matches READY.
start() {
  local name=$1 ready=$2
  shift 2
  : >"$WORK/$name.log"
  "$@" >>"$WORK/$name.log" 2>&1 &
  pid_of[$name]=$!
  await_line "$name" "$ready" "$WORK/$name.log"
}

# await_line NAME PATTERN FILE: waits until the running process NAME has written such a line.
await_line() {
  local name=$1 deadline=$((SECONDS + 180))
  until grep -Eqis "$2" "$3"; do
    if ! kill -0 "${pid_of[$name]}" 2>/dev/null || ((SECONDS > deadline)); then
      die "$name did not start: $(tail -n 20 "$WORK/$name.log")"
    fi
    sleep 0.1
  done
}

# stop NAME [SIGNAL]: ends what `start` started, by default with SIGTERM, and waits for it.
stop() {
  local pid=${pid_of[$1]}
  unset "pid_of[$1]"
  kill -s "${2:-TERM}" "$pid" 2>/dev/null || true
  wait "$pid" 2>/dev/null || true
}

# finish NAME: waits for a program of cases that `start` started, and prints its report.
finish() {
  wait "${pid_of[$1]}" || outcome=1
  unset "pid_of[$1]"
  cat "$WORK/$1.log"
}

clean_up() {
  local status=$? name
  for name in "${!pid_of[@]}"; do stop "$name" KILL; done
  ((status != 0)) || status=$outcome
  if ((status == 0)); then rm -rf "$WORK"; else echo "logs and data are kept in $WORK"; fi
  exit "$status"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# --- RocketMQ servers

take_port NAMESRV_PORT
take_port BROKER_PORT
take_port GRPC_PORT
export NAMESRV_ADDR=127.0.0.1:$NAMESRV_PORT BROKER_ADDR=127.0.0.1:$BROKER_PORT GRPC_ADDR=127.0.0.1:$GRPC_PORT

# broker_conf NAME PORT [KEY=VALUE...]: writes the properties that both kinds of broker read, and
# prints the file's path.
broker_conf() {
  printf '%s\n' brokerClusterName=DefaultCluster "brokerName=$1" "listenPort=$2" \
    brokerIP1=127.0.0.1 "storePathRootDir=$WORK/$1" "${@:3}" >"$WORK/conf/$1.conf"
  echo "$WORK/conf/$1.conf"
}

# start_server [KEY=VALUE...]: a name server on NAMESRV_ADDR and "broker-a" on BROKER_ADDR, of the
# kind under test. Ours also serves gRPC on GRPC_ADDR. After `stop broker-a`, calling it again
# starts the broker on the same data.
start_server() {
  if against_apache; then
    [[ -v pid_of[namesrv] ]] || start_apache_namesrv
    start_apache_broker broker-a "$BROKER_PORT" "$@"
  else
    start_our_server "$@"
  fi
}

# start_our_server [KEY=VALUE...]: `rocketmq serve`, under the name "broker-a".
start_our_server() {
  local rocketmq
  rocketmq=$(our_binary rocketmq)
  start broker-a "is ready" "$rocketmq" serve -c "$(broker_conf broker-a "$BROKER_PORT" "$@")" \
    --namesrv-port "$NAMESRV_PORT" --grpc-port "$GRPC_PORT"
}

# start_apache NAME READY CLASS ARGUMENT...
start_apache() {
  local classpath
  classpath=$(apache_classpath)
  rm -rf "$WORK/$1.home"
  start "$1" "$2" "${JAVA[@]}" "-Duser.home=$WORK/$1.home" -cp "$classpath" "org.apache.rocketmq.$3" "${@:4}"
}

# Apache's name server on NAMESRV_ADDR, under the name "namesrv".
start_apache_namesrv() {
  printf '%s\n' bindAddress=127.0.0.1 "listenPort=$NAMESRV_PORT" >"$WORK/conf/namesrv.conf"
  start_apache namesrv 'boot success' namesrv.NamesrvStartup -c "$WORK/conf/namesrv.conf"
}

# start_apache_broker NAME PORT [KEY=VALUE...]: registers with NAMESRV_ADDR. What we have on by
# default is switched on, and a busy machine does not make it refuse sends.
start_apache_broker() {
  start_apache "$1" 'boot success' broker.BrokerStartup -c "$(broker_conf "$1" "$2" \
    "namesrvAddr=$NAMESRV_ADDR" bindAddress=127.0.0.1 brokerIP2=127.0.0.1 "haListenPort=$(($2 + 1))" \
    {enablePropertyFilter,recallMessageEnable,traceTopicEnable,enableLmq,enableMultiDispatch}=true \
    brokerFastFailureEnable=false osPageCacheBusyTimeOutMills=30000 transactionOpBatchInterval=100 \
    mappedFileSizeCommitLog=67108864 mappedFileSizeConsumeQueue=60000 "${@:3}")"
  await_registration "$1"
}

# await_registration NAME: the first attempt of Apache's broker 5 can come before it has found the
# name server. The next is 10 s later.
await_registration() {
  await_line "$1" 'Registering current broker to name server completed' "$WORK/$1.home/logs/rocketmqlogs/broker.log"
}

# start_apache_proxy GRPC_PORT: in cluster mode on NAMESRV_ADDR, under the name "apache-proxy".
# Its remoting port is the next one. It tells brokers of its producers in time for quick check-backs.
start_apache_proxy() {
  cat >"$WORK/conf/rmq-proxy.json" <<JSON
{"rocketMQClusterName": "DefaultCluster", "localServeAddr": "127.0.0.1", "remotingAccessAddr": "127.0.0.1",
 "grpcServerPort": $1, "remotingListenPort": $(($1 + 1)), "transactionHeartbeatPeriodSecond": 1}
JSON
  start_apache apache-proxy 'startup successfully' proxy.ProxyStartup \
    -pm cluster -pc "$WORK/conf/rmq-proxy.json" -n "$NAMESRV_ADDR"
}
