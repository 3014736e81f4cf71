"""What the measurements in Python share: starting a server on core 0, and calling it."""

import contextlib
import json
import re
import socket
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SEND, CREATE_TOPICS = 10, 18


@dataclass
class Server:
    pid: int
    namesrv_port: int
    broker_port: int


class Remoting:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.socket.makefile("rb")

    def call(self, code: int, body: bytes = b"", **fields: object) -> bytes:
        header = json.dumps({"code": code, "version": 515, "extFields": {k: str(v) for k, v in fields.items()}})
        self.socket.sendall(struct.pack(">II", 4 + len(header) + len(body), len(header)) + header.encode() + body)
        length, header_length = struct.unpack(">II", self.replies.read(8))
        reply = json.loads(self.replies.read(header_length))
        if reply["code"] != 0:
            raise RuntimeError(reply)
        return self.replies.read(length - 4 - header_length)

    def send(self, topic: str, queue: int) -> None:
        fields = {"producerGroup": "p", "defaultTopic": "TBW102", "defaultTopicQueueNums": 1, "bornTimestamp": 1}
        self.call(SEND, b"x" * 1024, topic=topic, queueId=queue, sysFlag=0, flag=0, **fields)

    def create(self, names: list[str], queues: int) -> None:
        topics = [{"topicName": name, "readQueueNums": queues, "writeQueueNums": queues, "perm": 6} for name in names]
        self.call(CREATE_TOPICS, json.dumps({"topicConfigList": topics}).encode())


@contextlib.contextmanager
def serve(binary: Path, settings: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "broker.conf").write_text(settings)
        arguments = "serve -c broker.conf --port 0 --namesrv-port 0 --grpc-port 0 --log-filter error".split()
        command = ["taskset", "--cpu-list", "0", str(binary), *arguments]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                ports = re.findall(r" on [\d.]+:(\d+)", process.stdout.readline())
                yield Server(process.pid, int(ports[0]), int(ports[1]))
            finally:
                process.kill()
