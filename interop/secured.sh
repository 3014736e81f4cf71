# shellcheck shell=bash
# What the suites for servers with authentication share.
#
# Each client uses the topic and group shop-NAME, as the user "shop", which may use only those.

# shellcheck source=interop/proxy.sh
source "$(dirname "${BASH_SOURCE[0]}")/proxy.sh"

against_apache && skip_suite "these cases expect our words for a denial"

# shellcheck disable=SC2034
SECURED=({authentication,authorization}Enabled=true 'initAuthenticationUser={"username":"admin","password":"of-admin"}')

# secured_java CLASS ARGUMENT...: runs a class of interop/java/secured.
secured_java() {
  local jars classpath
  jars=$(maven_classpath "$GRPC_CLIENT"):$(maven_classpath "org.apache.rocketmq:rocketmq-tools:$APACHE_VERSION")
  classpath=$(compile_java "$jars" "$ROOT/interop/java/secured")
  run_cases "${CLIENT[@]}" -cp "$classpath" "secured.$1" "${@:2}"
}

# audited NAME COMMAND...: runs a client's cases, and checks that the server logged why it refused.
audited() {
  local log=$WORK/proxy.log before
  [[ -e $log ]] || log=$WORK/broker-a.log
  before=$(wc -l <"$log")
  HOME=$WORK run_cases "${@:2}"
  check "$1, $LABEL: each refusal is in the audit log" has_denials "$(tail -n "+$((before + 1))" "$log")"
}

has_denials() {
  [[ $1 == *'user=""'* && $1 == *"signature is wrong"* && $1 == *"lacks Pub"* ]] || die "$1"
}

# secured_clients LABEL ADDRESS: every official client. Those of remoting start from ADDRESS.
secured_clients() {
  local -x LABEL=$1 REMOTING_ADDR=$2
  local python modules rust
  secured_java Clients
  in_smoke && return

  go -C "$ROOT/interop/go/remoting" build -buildvcs=false -o "$WORK/go-client" ./secured
  python=$(python_client) modules=$(node_client) rust=$(rust_client)
  cd "$WORK" && mkdir -p logs
  audited go "$WORK/go-client"
  audited python "$python" "$ROOT/interop/python/secured.py"
  NODE_PATH=$modules audited node node "$ROOT/interop/node/secured.cjs"
  audited rust "$rust/secured"
}
