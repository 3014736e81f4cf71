"""Clients that misbehave, byte by byte, towards a server on this machine's loopback.

    bad_clients.py PROTOCOL MANNER PORT [COMMAND...]

COMMAND is a client that behaves. It runs again and again meanwhile, and once more while the bad
connections are still open. This program fails if that one ever does.
"""

import json
import resource
import selectors
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

MIB = 1 << 20
# What a server without limits would have to keep: twice the suite's cap on its memory.
FLOOD = 1280 * MIB
PATIENCE = 60
TOPIC = "large"
SERVICE = "com.example.catalog.CustomerCommandApi"


def connect(port: int) -> socket.socket:
    peer = socket.socket()
    # So that what a client does not read stays with the server, and not in the kernel.
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    peer.settimeout(PATIENCE)
    peer.connect(("127.0.0.1", port))
    return peer


def read(peer: socket.socket, count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        piece = peer.recv(count - len(data))
        if not piece:
            raise ConnectionResetError("the server closed the connection")
        data += piece
    return bytes(data)


class Remoting:
    largest = 16 * MIB - 4

    @staticmethod
    def frame(code: int, body: bytes = b"", **fields: object) -> bytes:
        header = json.dumps({"code": code, "extFields": {name: str(it) for name, it in fields.items()}}).encode()
        return struct.pack(">II", 4 + len(header) + len(body), len(header)) + header + body

    def open(self, port: int) -> socket.socket:
        return connect(port)

    def announce(self, length: int) -> bytes:
        return struct.pack(">II", length, 2) + b"{}"

    def unfinished(self) -> bytes:
        return self.announce(self.largest) + bytes(15 * MIB)

    def greedy(self) -> tuple[bytes, int]:
        """Requests, and the size of the replies that even a server which stops reading has to keep."""
        pull = self.frame(11, consumerGroup="deaf", topic=TOPIC, bname="broker-a", maxMsgNums=1, sysFlag=4)
        return pull * 16, 4 * MIB

    def call(self, peer: socket.socket, size: int) -> None:
        peer.sendall(self.frame(10, bytes(size), topic=TOPIC, defaultTopic="TBW102", defaultTopicQueueNums=1))
        reply = read(peer, struct.unpack(">I", read(peer, 4))[0])
        assert json.loads(reply[4:])["code"] == 0, reply


def hessian_text(text: str) -> bytes:
    return b"S" + struct.pack(">H", len(text)) + text.encode()


def hessian_bytes(count: int) -> bytes:
    return (b"A\x80\x00" + bytes(0x8000)) * (count // 0x8000) + b"B\0\0"


class Dubbo:
    largest = 8 * MIB

    def open(self, port: int) -> socket.socket:
        return connect(port)

    def announce(self, length: int) -> bytes:
        return b"\xda\xbb\xc2\0" + struct.pack(">QI", 1, length)

    def unfinished(self) -> bytes:
        return self.announce(self.largest) + bytes(7 * MIB)

    def echo(self, size: int) -> bytes:
        head = b"".join(map(hessian_text, ["2.0.2", SERVICE, "", "createCustomer", "[B"]))
        body = head + hessian_bytes(size) + b"HZ"
        return self.announce(len(body)) + body

    def greedy(self) -> tuple[bytes, int]:
        return self.echo(7 * MIB), 7 * MIB

    def call(self, peer: socket.socket, size: int) -> None:
        peer.sendall(self.echo(size))
        status, length = struct.unpack(">3xB8xI", read(peer, 16))
        reply = read(peer, length)
        assert status == 20, reply


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number: int, value: bytes) -> bytes:
    return bytes([number << 3 | 2]) + varint(len(value)) + value


def http2(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


class Grpc:
    largest = 8 * MIB
    path = "/apache.rocketmq.v2.MessagingService/PullMessage"
    DATA, HEADERS, SETTINGS = 0, 1, 4

    def open(self, port: int) -> socket.socket:
        peer = connect(port)
        peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + http2(self.SETTINGS, 0, 0))
        read(peer, int.from_bytes(read(peer, 9)[:3], "big"))
        peer.sendall(http2(self.SETTINGS, 1, 0))
        return peer

    def request(self, stream: int, length: int, message: bytes) -> bytes:
        """A call that announces `length` bytes, and ends if `message` has them all."""
        headers = {":method": "POST", ":scheme": "http", ":path": self.path, "content-type": "application/grpc"}
        block = b"".join(b"\0%c%s%c%s" % (len(a), a.encode(), len(b), b.encode()) for a, b in headers.items())
        data = struct.pack(">BI", 0, length) + message
        pieces = [http2(self.DATA, 0, stream, data[at : at + 16384]) for at in range(0, len(data), 16384)]
        end = http2(self.DATA, 1, stream) if len(message) == length else b""
        return http2(self.HEADERS, 4, stream, block) + b"".join(pieces) + end

    def announce(self, length: int) -> bytes:
        return b"".join(self.request(stream, length, b"") for stream in range(1, 100, 2))

    def unfinished(self) -> bytes:
        # It fits the first window.
        return self.request(1, self.largest, bytes(4 * MIB - 5))

    def greedy(self) -> tuple[bytes, int]:
        queue = field(1, field(2, TOPIC.encode())) + field(4, field(1, b"broker-a"))
        pull = field(1, field(2, b"deaf")) + field(2, queue) + b"\x20\x01"
        return b"".join(self.request(stream, len(pull), pull) for stream in range(1, 512, 2)), 256 * MIB


class Triple(Grpc):
    path = f"/{SERVICE}/createCustomer"

    def greedy(self) -> tuple[bytes, int]:
        call = field(1, b"hessian4") + field(2, hessian_bytes(7 * MIB)) + field(3, b"[B")
        return self.request(1, len(call), call), 7 * MIB


Protocol = Remoting | Dubbo | Grpc


def flood(protocol: Protocol, port: int, data: bytes, count: int) -> Iterator[socket.socket]:
    for _ in range(count):
        peer = protocol.open(port)
        with suppress(ConnectionResetError, BrokenPipeError):
            peer.sendall(data)
        yield peer


def stall(protocol: Protocol, port: int) -> Iterator[socket.socket]:
    data = protocol.unfinished()
    return flood(protocol, port, data, FLOOD // len(data))


def announce(protocol: Protocol, port: int) -> Iterator[socket.socket]:
    for length in (protocol.largest, 0x7FFF_FFFF):
        yield from flood(protocol, port, protocol.announce(length), 160)


def never_read(protocol: Protocol, port: int) -> Iterator[socket.socket]:
    data, kept = protocol.greedy()
    for peer in flood(protocol, port, data, FLOOD // kept):
        # Waits for the server to have begun its answer.
        with suppress(ConnectionResetError):
            peer.recv(1, socket.MSG_PEEK)
        yield peer


def drop(protocol: Protocol, port: int) -> Iterator[socket.socket]:
    for number in range(3000):
        with protocol.open(port) if number % 3 else connect(port) as peer:
            peer.sendall(protocol.announce(100)[: number % 40])
            if number % 2:
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    yield from ()


def crowd(_: Protocol, port: int) -> Iterator[socket.socket]:
    return (connect(port) for _ in range(1000))


def use_up_files(protocol: Protocol, port: int) -> Iterator[socket.socket]:
    """A client that came before the crowd goes on, for long enough to need new segments of the log."""
    assert not isinstance(protocol, Grpc)
    with protocol.open(port) as early:
        protocol.call(early, 1)
        others = list(crowd(protocol, port))
        for _ in range(20):
            protocol.call(early, MIB)
        for peer in others:
            peer.close()
    # Until the server has seen them go.
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            with protocol.open(port) as late:
                protocol.call(late, 1)
            break
        except ConnectionError:
            assert time.monotonic() < deadline, "the server takes no connections again"
            time.sleep(0.1)
    yield from ()


def store_large_message(protocol: Protocol, port: int) -> Iterator[socket.socket]:
    assert isinstance(protocol, Remoting)
    with protocol.open(port) as peer:
        protocol.call(peer, 4 * MIB)
    yield from ()


PROTOCOLS: dict[str, Protocol] = {"remoting": Remoting(), "grpc": Grpc(), "dubbo": Dubbo(), "tri": Triple()}
MANNERS: dict[str, Callable[[Protocol, int], Iterator[socket.socket]]] = {
    it.__name__: it for it in (stall, announce, never_read, drop, crowd, use_up_files, store_large_message)
}


def await_a_closing(peers: list[socket.socket]) -> None:
    """Fails unless the server has closed one of them, sooner than it would for being idle."""
    with selectors.DefaultSelector() as selector, suppress(ConnectionResetError):
        for peer in peers:
            selector.register(peer, selectors.EVENT_READ, peer)
        while True:
            ready = selector.select(PATIENCE)
            assert ready, "the server has closed no connection"
            # The oldest, so as not to read what all the others are owed.
            if not min((key.data for key, _ in ready), key=peers.index).recv(MIB):
                return


def main(protocol: str, manner: str, port: str, *command: str) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ThreadPoolExecutor() as pool:
        bad = pool.submit(lambda: list(MANNERS[manner](PROTOCOLS[protocol], int(port))))
        is_over = False
        while command and not is_over:
            is_over = bad.done()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=2 * PATIENCE)
            time.sleep(0 if is_over else 0.5)
        peers = bad.result()
    if manner in ("stall", "never_read"):
        await_a_closing(peers)


if __name__ == "__main__":
    main(*sys.argv[1:])
