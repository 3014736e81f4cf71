# shellcheck shell=bash
# What the suites for the remoting clients share.

# shellcheck source=interop/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# The command that starts a JVM for Java's remoting client.
# shellcheck disable=SC2034
CLIENT=("${JAVA[@]}" -Drocketmq.{log.level,client.logLevel}"=WARN" -Drocketmq.client.rebalance.waitInterval=3000)

# Broker settings that bring transaction cases down from minutes to seconds.
# shellcheck disable=SC2034
QUICK_CHECK_BACKS=(transactionTimeOut=1000 transactionCheckInterval=1000 transactionCheckMax=5)

# remoting_classpath VERSION PACKAGE...: these packages of interop/java, compiled for that client.
remoting_classpath() {
  local jars packages=("${@:2}")
  jars=$(maven_classpath "org.apache.rocketmq:rocketmq-client:$1")
  compile_java "$jars" "${packages[@]/#/$ROOT/interop/java/}"
}
