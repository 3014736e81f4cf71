# shellcheck shell=bash
# The cases that the ZooKeeper and Nacos suites share.
#
# A suite gets its server, calls `enter_registry_network`, and sources this.
# Before `run_registry_cases` it sets REGISTRY, and ELSEWHERE to the same with a group. It defines:
#   start_registry [secured]   a server under the name "registry", with its files in DATA
#   has_consumer               whether the consumer of the group "recovery" is registered
# shellcheck source=interop/dubbo.sh
source "$(dirname "${BASH_SOURCE[0]}")/dubbo.sh"

! against_apache || skip_suite "Dubbo has no RocketMQ server to aim at"
declare REGISTRY ELSEWHERE
DATA=$WORK/registry
# The machine may be busy. The cases that wait for a timeout shorten it.
export DUBBO_REGISTRY_TIMEOUT=30000 REACTOR_DUBBO_REGISTRY_TIMEOUT_MS=30000
# Discovery must fit in the smallest stack that may be set.
export REACTOR_DUBBO_NATIVE_THREAD_STACK_BYTES=131072

# --- Peers

# rust_provider NAME GROUP [VARIABLE=VALUE...]: on a new port, as an application named after its group.
rust_provider() {
  start "$1" 'ready on' env "DUBBO_REGISTRY_ADDRESS=$REGISTRY" "DUBBO_APPLICATION_NAME=app-$2" \
    DUBBO_PROTOCOL_PORT=0 DUBBO_PROVIDER_TOKEN=true DUBBO_PROVIDER_TIMEOUT=60000 "${@:3}" "$PEER" provide "$2" "$1"
}

# java_peer CLASSPATH APPLICATION JAVA_ARGUMENT...: becomes the JVM.
java_peer() {
  exec "${JAVA[@]}" -cp "$1" "-Ddubbo.application.name=$2" "-Ddubbo.registry.address=$REGISTRY" \
    -Ddubbo.application.qos-enable=false "${@:3}"
}

# java_provider NAME GROUP CLASSPATH [PROPERTY=VALUE...]: likewise. Each property is under `dubbo.`.
java_provider() {
  local port properties=(protocol.name=dubbo service.shutdown.wait=4000)
  properties+=(provider.{token=true,timeout=60000,warmup=0} "${@:4}")
  take_port port
  start "$1" 'provider is ready' java_peer "$3" "app-$2" "-Ddubbo.protocol.port=$port" \
    "${properties[@]/#/-Ddubbo.}" registry.Peer provide "$2" "$1"
}

# consumer [VARIABLE=VALUE...] PEER_COMMAND...: becomes our consumer.
consumer() { exec env "REACTOR_DUBBO_REGISTRY_ADDRESS=$REGISTRY" "$@"; }

# --- Checks

eventually() {
  local deadline=$((SECONDS + 60)) output
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || die "$output"
    sleep 0.3
  done
}

not() { ! "$@"; }

# says PATTERN COMMAND...: whether its distinct lines, sorted and joined by blanks, match.
says() {
  local output
  output=$("${@:2}" 2>&1 | sort --unique | paste --serial --delimiters ' ') || true
  echo "$output"
  [[ $output =~ $1 ]]
}

# answers PATTERN GROUP [VARIABLE=VALUE...]: asks with a new consumer.
answers() { says "^$1\$" consumer "${@:3}" "$PEER" ask "$2"; }

# logs NAME PATTERN, and the same for a consumer under load that has had no failure.
logs() { says "$2" cat "$WORK/$1.log"; }
is_faultless() { not logs "$1" 'failed: '; }

freeze() { kill -STOP "${pid_of[$1]}"; }
thaw() { kill -CONT "${pid_of[$1]}"; }

# --- Cases

command_cases() {
  local catalog=com.example.catalog.CatalogProviderApi at="--registry=$REGISTRY?timeout=30000"
  start example ready "$EXAMPLE" --port 0 "$at"
  check "rocketmq dubbo call finds the dubbo-provider example" \
    eventually says Longjing "$ROCKETMQ" dubbo call "$at" "$catalog" nestedCatalogJson --raw
  check "rocketmq dubbo list shows it at both levels" \
    eventually says "$catalog +dubbo://$HOST:[0-9]+ +dubbo-provider +interface,application" "$ROCKETMQ" dubbo list "$at"
  check "no provider: says where it looked and what it rejected" \
    says "$catalog:2\.0.* tried .*providers.*mapping.*instances of dubbo-provider: dubbo://$HOST:[0-9]+ exports $catalog" \
    "$ROCKETMQ" dubbo call "$at" "$catalog" nestedCatalogJson --version 2.0
  bridge_cases "$at"
  stop example
  check "a provider that stops takes itself out" eventually not says "$catalog" "$ROCKETMQ" dubbo list "$at"
}

# bridge_cases REGISTRY_OPTION: it needs "example" running.
bridge_cases() {
  start bridge 'is ready' "$ROCKETMQ" serve --no-console --namesrv-port "$NAMESRV_PORT" --grpc-port 0 -c "$(
    broker_conf bridge "$BROKER_PORT" {reactor.dubbo.registry-address,dubbo.registry.address}"=$REGISTRY?timeout=30000" \
      dubbo.{application.name=bridge,protocol.port=0} bridge.publish.topics=orders \
      bridge.deliver.billing.{topic=orders,ordered=true,maxRetries=1000} \
      bridge.deliver.billing.{interface=com.example.catalog.CustomerCommandApi,method=createCustomer}
  )"
  check "the bridge registers its publisher" eventually says '^"[0-9A-F]{32}"$' "$ROCKETMQ" dubbo call "$1" \
    rocketmq.bridge.Publisher publish --types 'java.lang.String,byte[]' --args '["orders", "{}"]'
  check "the bridge finds the provider that it delivers to" eventually has_delivered
  stop bridge
}

has_delivered() {
  "$ROCKETMQ" group lag --json | jq --exit-status 'any(.group == "billing" and .topic == "orders" and .lag == 0)'
}

address_cases() {
  local setting
  for setting in DUBBO_PROTOCOL_HOST=127.0.0.1 DUBBO_IP_TO_REGISTRY=localhost; do
    check "$setting is not registered with a remote registry" says 'would dial their own machines' \
      timeout 60 env "DUBBO_REGISTRY_ADDRESS=$REGISTRY" DUBBO_APPLICATION_NAME=lost "$setting" "$PEER" provide lost lost
  done
}

routing_cases() {
  rust_provider grey tags DUBBO_PROVIDER_TAG=grey
  rust_provider plain tags
  rust_provider drained tags DUBBO_PROVIDER_WEIGHT=0
  check "an untagged call avoids a tag and a weight of nothing" eventually answers plain tags
  check "a tagged call finds its tag" eventually answers grey tags REACTOR_DUBBO_TAG=grey
  stop grey && stop plain && stop drained
}

java_provider_cases() {
  local mode
  for mode in interface instance; do
    java_provider "java-$mode" "$mode" "$JAVA_3" "application.register-mode=$mode"
    check "we find Dubbo 3.3 in the register mode $mode" eventually answers "java-$mode" "$mode"
    check "we take its timeout in the register mode $mode" says "^java-$mode\$" consumer "$PEER" ask "$mode" 1500
    stop "java-$mode" KILL
  done

  java_provider java-triple triple "$JAVA_3" application.register-mode=instance protocol.name=tri
  check "we find a Dubbo 3.3 instance that has only Triple" eventually answers java-triple triple
  stop java-triple KILL

  REGISTRY=$ELSEWHERE java_provider java-remote remote "$JAVA_3" application.{register-mode=instance,metadata-type=remote}
  REGISTRY=$ELSEWHERE check "we find Dubbo 3.3 in another group" eventually answers java-remote remote
  freeze java-remote
  REGISTRY=$ELSEWHERE check "we read remote metadata without asking the instance" \
    answers 'failed: (no reply from|cannot reach).*' remote REACTOR_DUBBO_TIMEOUT_MS=300
  stop java-remote KILL

  java_provider java-2 old "$JAVA_2"
  check "we find Dubbo 2.7" eventually answers java-2 old
  stop java-2 KILL

  java_provider java-all all "$JAVA_3"
  check "we find Dubbo 3.3 in the register mode all" eventually answers java-all all
}

# It needs "java-all" running.
java_consumer_cases() {
  local classpath
  rust_provider rust-all rust-all DUBBO_PROTOCOLS_TRI_PORT=0
  rust_provider rust-interface rust-interface DUBBO_APPLICATION_REGISTER_MODE=interface
  rust_provider rust-instance rust-instance DUBBO_APPLICATION_REGISTER_MODE=instance
  rust_provider rust-triple rust-triple DUBBO_APPLICATION_REGISTER_MODE=instance DUBBO_PROTOCOL_NAME=tri
  rust_provider rust-mixed all
  check "we spread our calls over a Java and a Rust instance" eventually answers 'java-all rust-mixed' all
  check "we call several groups" eventually answers 'rust-instance rust-interface' rust-instance,rust-interface
  check "we find our own Triple listener" answers rust-all rust-all REACTOR_DUBBO_PROTOCOL=tri
  for classpath in "$JAVA_2" "$JAVA_3"; do
    (java_peer "$classpath" java-consumer registry.Peer cases "$WORK/owners" 2>>"$WORK/java-consumer.log") |
      grep -E '^(PASS|FAIL|    )' || outcome=1
  done
  check "we hash each key to the same provider as Java" \
    diff "$WORK/owners" <(consumer REACTOR_DUBBO_LOADBALANCE=consistenthash "$PEER" ask all)
  stop rust-all && stop rust-interface && stop rust-instance && stop rust-triple
}

# It needs "java-all" and "rust-mixed" running.
rolling_restart_cases() {
  local name peak
  start our-load 'answered by' consumer "$PEER" load all
  start java-load 'answered by' java_peer "$JAVA_3" java-load -Ddubbo.consumer.retries=0 registry.Peer load all
  stop rust-mixed
  rust_provider rust-next all
  for name in our-load java-load; do await_line "$name" 'answered by rust-next' "$WORK/$name.log"; done
  stop java-all
  java_provider java-next all "$JAVA_3"
  for name in our-load java-load; do await_line "$name" 'answered by java-next' "$WORK/$name.log"; done
  check "a rolling restart of two providers fails no call of ours" is_faultless our-load
  check "a rolling restart of two providers fails no call of Java's" is_faultless java-load
  peak=$(awk '/VmHWM/ { print $2 }' "/proc/${pid_of["our-load"]}/status")
  check "our consumer stays under 15 MiB resident, at $peak KiB" test "$peak" -lt $((15 << 10))
  stop java-load KILL && stop our-load && stop java-next KILL && stop rust-next
}

recovery_cases() {
  local name brief=DUBBO_REGISTRY_SESSION=5000
  rust_provider first recovery
  start load 'answered by first' consumer REACTOR_DUBBO_REGISTRY_SESSION_TIMEOUT_MS=5000 "$PEER" load recovery
  check "a consumer registers" eventually has_consumer

  stop first
  check "a removed address is no longer dialled" eventually logs load 'failed: no provider'
  rust_provider moved recovery "$brief"
  check "calls follow a provider to a new port" eventually logs load 'answered by moved'

  freeze moved
  check "a frozen provider loses its session" \
    eventually answers 'failed: no provider.*' recovery REACTOR_DUBBO_{TIMEOUT_MS=200,REGISTER=false}
  thaw moved
  check "a provider registers again after that" eventually answers moved recovery REACTOR_DUBBO_REGISTER=false

  freeze load
  check "a frozen consumer loses its session" eventually not has_consumer
  rust_provider unseen recovery "$brief"
  thaw load
  check "a consumer catches up after that" eventually logs load 'answered by unseen'
  check "a consumer registers again after that" eventually has_consumer
  stop load && stop unseen

  start load 'answered by moved' consumer REACTOR_DUBBO_REGISTRY_SESSION_TIMEOUT_MS=10000 "$PEER" load recovery
  for name in intact empty; do
    stop registry KILL
    [[ $name == intact ]] || rm -r "$DATA"
    start_registry
    rust_provider "$name" recovery
    check "calls find a new provider after the registry has restarted $name" eventually logs load "answered by $name"
    check "an old provider is listed after the registry has restarted $name" eventually answers "$name moved" recovery
    stop "$name"
  done
  check "no call fails over those restarts" is_faultless load
  stop load && stop moved

  rust_provider silent recovery DUBBO_APPLICATION_REGISTER_MODE=instance
  check "an instance is found by its metadata" eventually answers silent recovery
  freeze silent
  start load 'gave no metadata: no reply' consumer REACTOR_DUBBO_REGISTRY_TIMEOUT_MS=1000 "$PEER" load recovery
  thaw silent
  check "calls recover after a failed metadata fetch" eventually logs load 'answered by silent'
  stop load && stop silent
}

account_cases() {
  local anonymous=$ELSEWHERE REGISTRY=${ELSEWHERE/:\/\//://ada:s%26cret@}
  stop registry KILL
  start_registry secured
  rust_provider secured secured
  check "an account is used on both sides" eventually answers secured secured
  REGISTRY=$anonymous check "without it, the consumer says that it was refused" \
    answers 'failed: no provider.*(not authorized|code 403).*' secured
}

run_registry_cases() {
  start_registry
  command_cases
  in_smoke && return
  address_cases
  routing_cases
  java_provider_cases
  java_consumer_cases
  rolling_restart_cases
  recovery_cases
  account_cases
}
