# shellcheck shell=bash
# What the suites for the store share: namespaces of their own, and a broker whose clock they move.

# enter_namespaces OPTION...: fetches what the suite needs, and runs it again under these options of
# `unshare`. It must come before the suite sources anything else.
enter_namespaces() {
  [[ ! -v IN_NAMESPACES ]] || return 0
  # shellcheck source=interop/tools.sh
  source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"
  export IN_NAMESPACES=1 ROCKETMQ CLASSES FAKETIME_LIBRARY
  ROCKETMQ=$(our_binary rocketmq)
  CLASSES=$(compile_java "$(maven_classpath "org.apache.rocketmq:rocketmq-client:$APACHE_VERSION")" \
    "$ROOT"/interop/java/{clients,features,storage})
  FAKETIME_LIBRARY=$(dpkg --listfiles libfaketime | grep 'MT\.so\.1$') || die "install the package libfaketime"
  exec unshare "$@" "$0"
}

# skip_unless_full_and_ours: these suites take a minute each, and test what Apache does differently.
skip_unless_full_and_ours() {
  [[ -n ${INTEROP_SMOKE-} || ${INTEROP_AGAINST-} == apache ]] || return 0
  echo "SKIP no quick cases, and ours alone"
  exit 0
}

# set_clock SHIFT: puts the broker's clock this far ahead, such as +2h.
set_clock() { echo "$1" >"$WORK/clock"; }

# start_shifted_server KEY=VALUE...: `rocketmq serve` under that clock, with a retention of one hour.
start_shifted_server() {
  start broker-a "is ready" env "LD_PRELOAD=$FAKETIME_LIBRARY" "FAKETIME_TIMESTAMP_FILE=$WORK/clock" \
    FAKETIME_CACHE_DURATION=1 FAKETIME_DONT_FAKE_MONOTONIC=1 \
    "$ROCKETMQ" serve -c "$(broker_conf broker-a "$BROKER_PORT" fileReservedTime=1 "$@")" \
    --namesrv-port "$NAMESRV_PORT" --grpc-port "$GRPC_PORT"
}

# eventually COMMAND...: repeats it until it succeeds, for at most two minutes.
eventually() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.02
  done
}
