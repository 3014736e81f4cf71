# shellcheck shell=bash
# What the Dubbo suites and benchmark share.
# shellcheck source=interop/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# Java looks its own name up here, and not in DNS. Releases before 3.3 read the JDK's private fields.
echo "127.0.0.1 localhost $HOSTNAME" >"$WORK/hosts"
DUBBO_JVM=("-Djdk.net.hosts.file=$WORK/hosts" "--add-opens=java.base/java."{math,util}"=ALL-UNNAMED")
JAVA+=("${DUBBO_JVM[@]}")

# The Dubbo releases to test with: all of them, or the newest in a smoke run.
dubbo_releases() {
  in_smoke || echo 2.7.23 3.2.19
  echo 3.3.7
}

# dubbo_classpath RELEASE: that release of Apache Dubbo, with our Java side compiled against it.
dubbo_classpath() {
  compile_java "$(maven_classpath "org.apache.dubbo:dubbo:$1")" "$ROOT"/interop/java/{dubbo,com/example/catalog}
}

# example NAME [CARGO_OPTION...]: builds one of the examples, and prints its path.
example() { our_binary "$1" --package rocketmq-examples "${@:2}"; }
