# shellcheck shell=bash
# What the suites for replica groups share.

# shellcheck source=interop/proxy.sh
source "$(dirname "${BASH_SOURCE[0]}")/proxy.sh"

in_smoke && skip_suite "no quick cases"
against_apache && skip_suite "these cases start our servers themselves"

# cluster_in_private_network [JVM_OPTION...] CLASS: runs a class of interop/java/failover, which
# starts the servers. It gets a network of its own, in which it may make machines and cut them off.
cluster_in_private_network() {
  local jars classpath
  local -x WORK=$WORK ROCKETMQ BROKER
  ROCKETMQ=$(our_binary rocketmq)
  BROKER=$(our_binary rocketmq-broker-rust --package rocketmq-broker)
  jars=$(maven_classpath "$GRPC_CLIENT"):$(apache_classpath)
  classpath=$(compile_java "$jars" "$ROOT/interop/java/failover")
  cd "$WORK" || exit
  # `ip netns` keeps its names under /run.
  HOME=$WORK timeout --foreground 1800 unshare --map-root-user --net --mount \
    sh -c 'mount -t tmpfs names /run && ip link set lo up && exec "$@"' - "${CLIENT[@]}" -cp "$classpath" "$@"
}
