"""The servers that rows run on, as each peer sets them up. bench/matrix/run passes paths and ports."""

import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from process import Command, Failure, Process, output, uncache, wait_until

OURS, APACHE, APACHE_FSYNC = "ours", "apache", "apache-fsync"

WORK, BINARIES = Path(os.environ["WORK"]), Path(os.environ["BINARIES"])
ROCKETMQ = BINARIES / "rocketmq"
NAMESRV, BROKER, GRPC, REPLICA, PROXY, CONSOLE, DUBBO = (int(os.environ["FIRST_PORT"]) + 4 * n for n in range(7))
INGRESS = PROXY + 1

OPENED = ["java.nio", "sun.nio.ch", "jdk.internal.ref", "java.lang", "java.math", "java.util"]
JAVA = ["java", "-Xmx1g", "-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", f"-Drocketmq.home.dir={WORK}"]
JAVA += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]

# What makes Apache's broker quicker, keeps it from refusing under load, or lets it run a row at all.
APACHE_SETTINGS = """
bindAddress=127.0.0.1 brokerIP2=127.0.0.1 enablePopBufferMerge=true
brokerFastFailureEnable=false osPageCacheBusyTimeOutMills=30000 waitTimeMillsInSendQueue=5000
diskMaxUsedSpaceRatio=95 enablePropertyFilter=true enableLmq=true enableMultiDispatch=true
""".split()
APACHE_AUTH = "org.apache.rocketmq.auth.{0}.provider.Local{1}MetadataProvider"


class Stage:
    """One peer's servers, from empty directories."""

    def __init__(self, peer: str) -> None:
        self.peer, self.directory = peer, WORK / "stage"
        self.directory.mkdir()
        self.processes: dict[str, Process] = {}
        self.access: list[str] = []
        self.java = [*JAVA, f"-Duser.home={self.directory}"]
        # Whatever has been done here once, such as making a backlog.
        self.done: set[str] = set()
        self.launch_ms = 0.0

    def close(self) -> None:
        for process in self.processes.values():
            process.kill()
        shutil.rmtree(self.directory)
        os.sync()

    def start(self, name: str, ready: str, command: Command) -> None:
        self.processes[name] = Process(self.directory / f"{name}.log", ready, command)
        self.processes[name].await_ready()

    def start_apache(self, name: str, ready: str, main: str, *arguments: str | Path) -> None:
        classpath = os.environ["APACHE_CLASSPATH"]
        self.start(name, ready, [*self.java, "-cp", classpath, f"org.apache.rocketmq.{main}", *arguments])

    def file(self, name: str, *lines: str) -> Path:
        (self.directory / name).write_text("\n".join(lines))
        return self.directory / name

    def rocketmq(self, *arguments: str | int | Path, text: str = "") -> str:
        return output([ROCKETMQ, *arguments, "--namesrv", f"127.0.0.1:{NAMESRV}", *self.access], text=text)

    def broker_conf(self, name: str, port: int, *settings: str) -> Path:
        common = ["brokerName=broker-a", "brokerIP1=127.0.0.1", f"listenPort={port}"]
        common += [f"storePathRootDir={self.directory}/data/{name}"]
        if self.peer != OURS:
            common += [*APACHE_SETTINGS, f"haListenPort={port + 1}", f"namesrvAddr=127.0.0.1:{NAMESRV}"]
        if self.peer == APACHE_FSYNC:
            common += ["flushDiskType=SYNC_FLUSH"]
        return self.file(f"{name}.conf", *common, *settings)

    def start_apache_namesrv(self) -> None:
        conf = self.file("namesrv.conf", "bindAddress=127.0.0.1", f"listenPort={NAMESRV}")
        self.start_apache("namesrv", "boot success", "namesrv.NamesrvStartup", "-c", conf)

    def start_apache_proxy(self, name: str, port: int, *arguments: str | Path) -> None:
        settings = {"rocketMQClusterName": "DefaultCluster", "grpcServerPort": port, "remotingListenPort": port + 1}
        addresses = dict.fromkeys(["localServeAddr", "remotingAccessAddr"], "127.0.0.1")
        conf = self.file("proxy.json", json.dumps(settings | addresses))
        options = ["-pc", str(conf), "-n", f"127.0.0.1:{NAMESRV}"]
        self.start_apache(name, "startup successfully", "proxy.ProxyStartup", *options, *arguments)

    def start_broker(self, *settings: str) -> None:
        conf = self.broker_conf("broker", BROKER, *settings)
        if self.peer != OURS:
            self.start_apache_namesrv()
        launched = time.time()
        if self.peer == OURS:
            ports = ["--namesrv-port", NAMESRV, "--grpc-port", GRPC, "--console-port", CONSOLE]
            self.start("broker", "is ready", [ROCKETMQ, "serve", "-c", conf, *map(str, ports)])
        else:
            self.start_apache("broker", "boot success", "broker.BrokerStartup", "-c", conf)
        self.launch_ms = (time.time() - launched) * 1e3

    def await_sends(self) -> None:
        """Waits until a broker has registered, and a master has found its replica."""

        def sends() -> bool:
            try:
                return bool(self.rocketmq("bench", "send", "--topic", "normal", "--count", 1, "--no-verify"))
            except Failure:
                return False

        wait_until(sends, "a send to be accepted")

    def use_proxy(self, is_wanted: bool) -> None:
        """Puts a proxy in cluster mode before the broker, or takes it away."""
        if is_wanted == ("proxy" in self.processes):
            return
        if not is_wanted:
            self.processes.pop("proxy").kill()
        elif self.peer == OURS:
            addresses = f"--namesrvAddr :{NAMESRV} --grpcListenAddr :{PROXY} --remotingListenAddr :{INGRESS}"
            options = addresses.replace(":", "127.0.0.1:").split()
            self.start("proxy", "is ready", [BINARIES / "rocketmq-proxy-rust", "--enableRemoting", *options])
        else:
            self.start_apache_proxy("proxy", PROXY, "-pm", "cluster")

    def measured(self, name_server: bool = False) -> list[Process]:
        """The processes that a row is charged for. Apache's name server counts only where it answers."""
        wanted = [it for name, it in self.processes.items() if (name == "namesrv") == name_server]
        return wanted or list(self.processes.values())

    def settle(self, seconds: float = 4) -> None:
        """Lets the work that a row has left behind end, so that the next row does not pay for it."""
        deadline, spent = time.monotonic() + seconds, 1.0
        os.sync()
        while spent > 0.015 and time.monotonic() < deadline:
            before = sum(it.cpu_seconds() for it in self.processes.values())
            time.sleep(0.1)
            spent = sum(it.cpu_seconds() for it in self.processes.values()) - before

    def empty_cache(self) -> None:
        os.sync()
        for process in self.processes.values():
            process.unmap(self.directory / "data")
        uncache(self.directory / "data")


def plain(stage: Stage) -> None:
    stage.start_broker()
    stage.await_sends()


def local_proxy(stage: Stage) -> None:
    if stage.peer == OURS:
        stage.start_broker()
    else:
        stage.start_apache_namesrv()
        stage.start_apache_proxy("broker", GRPC, "-pm", "local", "-bc", stage.broker_conf("broker", BROKER))
    stage.await_sends()


def secured(stage: Stage) -> None:
    authority, certificate, key = (stage.directory / name for name in ["ca.pem", "server.pem", "server.key"])
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc".split()
    output([*new, "-subj", "/CN=authority", "-keyout", f"{authority}.key", "-out", authority])
    signed = f"-CA {authority} -CAkey {authority}.key -addext subjectAltName=IP:127.0.0.1".split()
    output(
        [*new, *signed, "-addext", "basicConstraints=CA:FALSE", "-subj", "/CN=it", "-keyout", key, "-out", certificate]
    )

    tls = [f"tls.server.certPath={certificate}", f"tls.server.keyPath={key}"]
    settings = ["authenticationEnabled=true", "authorizationEnabled=true"]
    settings += ['initAuthenticationUser={"username":"admin","password":"of-the-admin"}']
    if stage.peer == OURS:
        settings += tls
    else:
        stage.java += [f"-D{setting}" for setting in [*tls, "tls.test.mode.enable=false"]]
        for check in ["authentication", "authorization"]:
            settings += [f"{check}MetadataProvider={APACHE_AUTH.format(check, check.title())}"]
    stage.start_broker(*settings)
    stage.access = ["--tls-ca", str(authority), "--access-key", "admin", "--secret-key", "of-the-admin"]
    stage.await_sends()
    # A super user would skip the policies.
    stage.rocketmq("user", "create", "shop", "--password-stdin", text="of-the-shop")
    for resource in ["Topic:*", "Group:*"]:
        stage.rocketmq("user", "grant", "shop", resource, "All")
    stage.access[2:] = ["--access-key", "shop", "--secret-key", "of-the-shop"]


def replicated(stage: Stage) -> None:
    patience = [] if stage.peer == OURS else ["slaveTimeout=30000"]
    stage.start_broker("brokerRole=SYNC_MASTER", "totalReplicas=2", "inSyncReplicas=2", *patience)
    conf = stage.broker_conf("replica", REPLICA, "brokerRole=SLAVE", "brokerId=1")
    if stage.peer == OURS:
        stage.start(
            "replica", "is ready", [BINARIES / "rocketmq-broker-rust", "-c", conf, "-n", f"127.0.0.1:{NAMESRV}"]
        )
    else:
        stage.start_apache("replica", "boot success", "broker.BrokerStartup", "-c", conf)
    stage.await_sends()


def tiered(stage: Stage) -> None:
    tier = [f"tieredStoreFilePath={stage.directory}/data/tier", "tieredStorageLevel=force"]
    stage.start_broker(*tier, f"mappedFileSizeCommitLog={16 << 20}")


def dubbo_java(stage: Stage, *options: str) -> list[str]:
    hosts = stage.file("hosts", f"127.0.0.1 localhost {os.uname().nodename}")
    return [*stage.java, f"-Djdk.net.hosts.file={hosts}", *options, "-cp", os.environ["DUBBO_CLASSPATH"]]


def provider(scheme: str) -> Callable[[Stage], None]:
    def start(stage: Stage) -> None:
        command: Command = [BINARIES / "dubbo-provider", "--protocol", scheme, "--port", DUBBO]
        if stage.peer != OURS:
            java = dubbo_java(stage, f"-Dinterop.protocol={scheme}", "-Ddubbo.protocol.dispatcher=direct")
            command = [*java, "dubbo.CatalogProvider", DUBBO]
        stage.start("provider", "provider is ready", command)

    return start


STAGES: dict[str, Callable[[Stage], None]] = {
    "plain": plain,
    "local-proxy": local_proxy,
    "secured": secured,
    "replicated": replicated,
    "tiered": tiered,
    "dubbo": provider("dubbo"),
    "triple": provider("tri"),
    "none": lambda _: None,
}
