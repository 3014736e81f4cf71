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

# secured_clients LABEL ADDRESS: every official client. Those of remoting start from ADDRESS.
secured_clients() {
  local -x LABEL=$1 REMOTING_ADDR=$2
  local python modules rust
  secured_java Clients
  in_smoke && return

  go -C "$ROOT/interop/go/remoting" build -buildvcs=false -o "$WORK/go-client" ./secured
  python=$(python_client) modules=$(node_client) rust=$(rust_client)
  cd "$WORK" && mkdir -p logs
  HOME=$WORK run_cases "$WORK/go-client"
  HOME=$WORK run_cases "$python" "$ROOT/interop/python/secured.py"
  HOME=$WORK NODE_PATH=$modules run_cases node "$ROOT/interop/node/secured.cjs"
  run_cases "$rust/secured"
}
