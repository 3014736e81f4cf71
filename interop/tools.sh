# shellcheck shell=bash
# Fetches and builds what the suites, the benchmarks and CI run. Everything is cached outside the
# checkout, and several runs may use the cache at once. Each function prints its result.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${INTEROP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rocketmq-interop}
APACHE_VERSION=5.5.1
mkdir -p "$CACHE"
shopt -s inherit_errexit

# Short-lived JVMs spend less time without the optimising compiler.
QUICK_JVM=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto)

die() {
  echo "$*" >&2
  exit 1
}

digest() { sha256sum | cut -c1-16; }

# cached NAME COMMAND...: the cache folder NAME, which COMMAND fills, as its working directory,
# the first time. A failed or interrupted COMMAND is run again from an empty folder.
cached() (
  set -e
  local folder=$CACHE/$1
  shift
  exec {lock}>"$folder.lock"
  flock "$lock"
  if [[ ! -e $folder/.complete ]]; then
    rm -rf "$folder"
    mkdir "$folder"
    cd "$folder" || exit
    "$@" >&2 {lock}>&- || die "could not prepare $folder"
    touch .complete
  fi
  echo "$folder"
)

# conda_package NAME=VERSION: a folder in which conda-forge's package is installed.
conda_package() {
  hash micromamba || die "micromamba is needed to install $1"
  echo "$(cached "conda-${1/=/-}" micromamba create --yes --quiet --channel conda-forge --prefix ./root "$1")/root"
}

# maven_classpath GROUP:ARTIFACT:VERSION...: a class path with these and their dependencies.
maven_classpath() {
  local folder
  folder=$(cached "maven-$(digest <<<"$*")" resolve_with_maven "$@")
  cat "$folder/classpath"
}

resolve_with_maven() {
  local coordinates group artifact version
  {
    echo '<project><modelVersion>4.0.0</modelVersion>'
    echo '<groupId>interop</groupId><artifactId>peer</artifactId><version>0</version><dependencies>'
    for coordinates; do
      IFS=: read -r group artifact version <<<"$coordinates"
      echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId><version>$version</version></dependency>"
    done
    echo '</dependencies></project>'
  } >pom.xml
  # Maven's local repository takes one writer at a time.
  flock "$CACHE/maven.lock" mvn --batch-mode --quiet -Dmdep.outputFile=classpath \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath >maven.log 2>&1 || die "$(cat maven.log)"
}

# The class path of Apache's name server, broker, proxy and mqadmin.
apache_classpath() {
  maven_classpath org.apache.rocketmq:rocketmq-{namesrv,broker,proxy,tools}:$APACHE_VERSION
}

# compile_java CLASSPATH SOURCE...: compiles the harness and each SOURCE (a file or a folder, by
# absolute path), and prints the class path that runs them.
compile_java() {
  local classpath=$1 sources classes
  shift
  mapfile -t sources < <(find "$ROOT/interop/java/harness" "$@" -name '*.java' | sort)
  # The two lints that are off complain about the peers' jars, not about our sources.
  classes=$(cached "classes-$(cat - "${sources[@]}" <<<"$classpath" | digest)" \
    javac "${QUICK_JVM[@]/#/-J}" -Xlint:all,-path,-classfile -Werror -proc:none -encoding UTF-8 \
    -cp "$classpath" -d . "${sources[@]}")
  echo "$classes:$classpath"
}

# our_binary NAME [CARGO_OPTION...]: builds one of our binaries and prints its path. The options
# name its package if that is not rocketmq-cli. INTEROP_PROFILE picks the Cargo profile.
our_binary() (
  set -e
  local name=$1 profile=${INTEROP_PROFILE:-dev}
  shift
  if [[ -x ${INTEROP_BINARIES-}/$name && -n ${INTEROP_BINARIES-} ]]; then
    echo "$INTEROP_BINARIES/$name"
    exit
  fi
  (($#)) || set -- --package rocketmq-cli
  cd "$ROOT" || exit
  cargo build --quiet --profile "$profile" --bin "$name" "$@" >&2
  realpath "${CARGO_TARGET_DIR:-target}/${profile/#dev/debug}/$name"
)

# The r-nacos server, which stands in for Nacos. Its makers publish no binary to a registry, and
# it takes several minutes to compile even without optimisation.
rnacos_binary() {
  local version=0.8.8 folder
  folder=$(cached "rnacos-$version" env CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_INCREMENTAL=0 \
    cargo install --quiet --locked --debug --root . --bin rnacos "rnacos@$version")
  echo "$folder/bin/rnacos"
}

# enter_registry_network "$@": builds the peers of interop/registry.sh, then runs the suite again in a
# network of its own. There HOST is not loopback, which Java would neither register nor dial.
enter_registry_network() {
  if [[ ${1-} == --inside ]]; then
    ip link add inner type veth peer name outer
    ip address add "$HOST/24" dev inner
    for link in lo inner outer; do ip link set "$link" up; done
    return
  fi
  export PEER ROCKETMQ EXAMPLE JAVA_2 JAVA_3 HOST=127.0.0.1
  PEER=$(our_binary registry-peer --package dubbo-peer)
  ROCKETMQ=$(our_binary rocketmq)
  EXAMPLE=$(our_binary dubbo-provider --package rocketmq-examples)
  [[ -z ${INTEROP_SMOKE-} ]] || return 0
  JAVA_2=$(registry_classpath 2.7.23 5.1.0 org.apache.zookeeper:zookeeper:3.7.2 com.alibaba.nacos:nacos-client:2.1.2)
  JAVA_3=$(registry_classpath 3.3.7 5.8.0 com.alibaba.nacos:nacos-client:2.5.1)
  HOST=10.88.0.1 exec unshare --map-root-user --net "$0" --inside
}

# registry_classpath DUBBO_RELEASE CURATOR_RELEASE OTHER_COORDINATES...
registry_classpath() {
  compile_java "$(maven_classpath "org.apache.dubbo:dubbo:$1" "org.apache.curator:curator-x-discovery:$2" "${@:3}")" \
    "$ROOT/interop/java/registry"
}
