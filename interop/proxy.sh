# shellcheck shell=bash
# What the suites for the proxy and the gRPC clients share.

# shellcheck source=interop/remoting.sh
source "$(dirname "${BASH_SOURCE[0]}")/remoting.sh"

GRPC_CLIENT=org.apache.rocketmq:rocketmq-client-java:5.2.2
# Where Apache's proxy has its remoting port too.
export INGRESS_ADDR=127.0.0.1:$((GRPC_PORT + 1))
# The brokers on which cases create topics and groups, and whose they are.
export BROKERS=$BROKER_ADDR BROKERS_ARE=ours

# java_cases CLASS ARGUMENT...: runs a class of interop/java/proxy.
java_cases() {
  local jars classpath
  jars=$(maven_classpath "$GRPC_CLIENT"):$(maven_classpath "org.apache.rocketmq:rocketmq-client:$APACHE_VERSION")
  classpath=$(compile_java "$jars" "$ROOT/interop/java/proxy")
  run_cases "${CLIENT[@]}" -cp "$classpath" "proxy.$1" "${@:2}"
}

# proxy_cases LABEL OPTION...: Java's clients on both ports of rocketmq-proxy-rust, and then the
# restart cases, which start and kill the proxy themselves.
proxy_cases() {
  local label=$1 proxy_command
  proxy_command=("$(our_binary rocketmq-proxy-rust --package rocketmq-proxy)" "${@:2}"
  --grpcListenAddr "$GRPC_ADDR" --enableRemoting --remotingListenAddr "$INGRESS_ADDR")
  start proxy ready "${proxy_command[@]}"
  java_cases Main "$label"
  stop proxy
  # Should the JVM give up on the case, the proxy must not outlive it.
  java_cases Restart "$label" setpriv --pdeathsig KILL "${proxy_command[@]}"
}

# cluster_cases LABEL: the same in cluster mode. On a busy machine a broker can miss the default
# time-outs, and the client's retry would then be a duplicate.
cluster_cases() {
  printf '%s\n' cluster.{mqClientApi,sendMessage}'TimeoutMs = 20000' >"$WORK/conf/proxy.toml"
  proxy_cases "$1" -c "$WORK/conf/proxy.toml" --namesrvAddr "$NAMESRV_ADDR"
}

# start_for_client NAME: `rocketmq serve` with the groups that a client's retry cases use. Nothing
# else is created beforehand.
start_for_client() {
  in_smoke && skip_suite "no quick cases"
  against_apache && skip_suite "these cases rely on topics that their first send creates"
  start_server "${QUICK_CHECK_BACKS[@]}"
  java_cases Admin "$1"
}

# python_client: an interpreter that has Apache's client.
python_client() {
  local client='rocketmq-python-client==5.1.2'
  echo "$(cached "python-$(digest <<<$client)" install_with_pip $client)/bin/python"
}

install_with_pip() {
  python3 -m venv .
  bin/pip install --quiet --disable-pip-version-check "$@"
}

# node_client: a NODE_PATH that has Apache's client.
node_client() {
  local client='rocketmq-client-nodejs@1.0.8'
  echo "$(cached "node-$(digest <<<$client)" npm install --silent --prefix . $client)/node_modules"
}

# rust_client: the folder of the programs of interop/rust, built.
rust_client() {
  cargo build --quiet --locked --manifest-path "$ROOT/interop/rust/Cargo.toml" --target-dir "$CACHE/rust-client"
  echo "$CACHE/rust-client/debug"
}
