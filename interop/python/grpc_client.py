"""Apache's Python client with its default options. Only the groups of the retry cases exist beforehand."""

import os
import queue
import re
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from rocketmq import (
    ClientConfiguration,
    ConsumeResult,
    Credentials,
    FilterExpression,
    LitePushConsumer,
    LiteSimpleConsumer,
    Message,
    MessageListener,
    Producer,
    PushConsumer,
    SimpleConsumer,
    TransactionChecker,
    TransactionResolution,
)

CONFIGURATION = ClientConfiguration(os.environ["GRPC_ADDR"], Credentials())
PATIENCE = 90
LEASE = 120
CASES = []


def case(function):
    """Registers a case. It is given a name that it may use for a topic and for a group."""
    CASES.append(function)
    return function


def expect(expected, actual):
    assert expected == actual, f"expected {expected} but got {actual}"


def started(client):
    client.startup()
    return client


def message(topic, text, **fields):
    made = Message()
    made.topic, made.body = topic, text.encode()
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def producer(topic, checker=None):
    return started(Producer(CONFIGURATION, (topic,), checker))


def simple(topic, group=None, expression="*"):
    return started(SimpleConsumer(CONFIGURATION, group or topic, {topic: FilterExpression(expression)}, 5))


def receive(consumer, count):
    received, deadline = [], time.monotonic() + PATIENCE
    while len(received) < count:
        assert time.monotonic() < deadline, f"expected {count} messages but got {texts(received)}"
        received += consumer.receive(16, LEASE) or []
    return received


def texts(messages):
    return [each.body.decode() for each in messages or []]


def expect_only(consumer, *wanted):
    expect(list(wanted), texts(receive(consumer, len(wanted))))
    expect([], texts(consumer.receive(16, LEASE)))


class Inbox(MessageListener):
    """Records what it is handed, and fails the texts that begin with "poison"."""

    def __init__(self):
        self.arrived = queue.Queue()

    def consume(self, message):
        self.arrived.put(message.body.decode())
        return ConsumeResult.FAILURE if message.body.startswith(b"poison") else ConsumeResult.SUCCESS

    def expect(self, *wanted):
        expect(list(wanted), [self.arrived.get(timeout=PATIENCE) for _ in wanted])


def push(topic, group=None):
    inbox = Inbox()
    started(PushConsumer(CONFIGURATION, group or topic, inbox, {topic: FilterExpression()}))
    return inbox


class Checker(TransactionChecker):
    def check(self, message):
        return TransactionResolution.COMMIT if message.body == b"checked" else TransactionResolution.ROLLBACK


@case
def a_message_arrives_with_its_id_tag_keys_and_properties(name):
    consumer, sender = simple(name, expression="paid"), producer(name)
    sender.send(message(name, "filtered out", tag="other"))
    sent = message(name, "两杯咖啡", tag="paid", keys="k1")
    sent.add_property("colour", "青")
    receipt = sender.send(sent)
    [read] = receive(consumer, 1)
    expect(
        ("两杯咖啡", receipt.message_id, "paid", {"k1"}, {"colour": "青"}, 1, False),
        (*texts([read]), read.message_id, read.tag, read.keys, read.properties, read.delivery_attempt, read.corrupted),
    )
    consumer.ack(read)


@case
def a_new_group_consumes_a_message_group_in_order(name):
    sender, numbers = producer(name), [str(number) for number in range(20)]
    for number in numbers:
        sender.send(message(name, number, message_group="order-1"))
    push(name).expect(*numbers)


@case
def a_delayed_message_waits_and_a_recalled_one_never_comes(name):
    consumer, sender = simple(name), producer(name)
    due = int(time.time()) + 8
    recalled = sender.send(message(name, "recalled", delivery_timestamp=due))
    expect(recalled.message_id, sender.recall_message(name, recalled.recall_handle))
    sender.send(message(name, "delayed", delivery_timestamp=due))
    expect(["delayed"], texts(receive(consumer, 1)))
    assert time.time() >= due, "it came early"
    expect_only(consumer)


@case
def transactions_are_committed_rolled_back_and_checked(name):
    consumer, sender = simple(name), producer(name, Checker())

    def begin(text):
        transaction = sender.begin_transaction()
        sender.send(message(name, text), transaction)
        return transaction

    begin("rolled back").rollback()
    begin("committed").commit()
    expect_only(consumer, "committed")
    begin("checked")
    expect_only(consumer, "checked")


@case
def a_higher_priority_comes_first(name):
    sender = producer(name)
    for priority in (1, 3, 2):
        sender.send(message(name, f"p{priority}", priority=priority))
    expect_only(simple(name), "p3", "p2", "p1")


@case
def a_lite_push_consumer_gets_only_its_lite_topic(name):
    inbox, sender = Inbox(), producer(name)
    started(LitePushConsumer(CONFIGURATION, name, name, inbox)).subscribe_lite("mine")
    for number in range(3):
        for lite in ("other", "mine"):
            sender.send(message(name, f"{lite}{number}", lite_topic=lite))
    inbox.expect("mine0", "mine1", "mine2")


@case
def a_lite_simple_consumer_gets_only_its_lite_topic(name):
    consumer, sender = started(LiteSimpleConsumer(name, CONFIGURATION, name, 5)), producer(name)
    consumer.subscribe_lite("mine")
    for lite in ("other", "mine"):
        sender.send(message(name, lite, lite_topic=lite))
    [read] = receive(consumer, 1)
    expect(("mine", "mine"), (*texts([read]), read.lite_topic))
    consumer.ack(read)
    expect_only(consumer)


@case
def a_push_consumers_failure_is_retried_and_ends_as_a_dead_letter(name):
    inbox = push(name, "python-push-retries")
    producer(name).send(message(name, "poison"))
    inbox.expect("poison", "poison", "poison")
    expect_only(simple("%DLQ%python-push-retries", name), "poison")


@case
def an_orderly_group_goes_on_past_a_dead_letter(name):
    sender = producer(name)
    for text in ("first", "poison", "last"):
        sender.send(message(name, text, message_group="order-1"))
    push(name, "python-orderly").expect("first", "poison", "poison", "poison", "last")
    expect_only(simple("%DLQ%python-orderly", name), "poison")


@case
def an_unacked_message_comes_back_and_ends_as_a_dead_letter(name):
    consumer = simple(name, "python-simple-retries")
    producer(name).send(message(name, "unwanted"))
    for attempt in (1, 2, 3):
        [read] = receive(consumer, 1)
        expect(attempt, read.delivery_attempt)
        consumer.change_invisible_duration(read, 1)
    # It is the group's next receive that finds the message spent.
    expect_only(consumer)
    expect_only(simple("%DLQ%python-simple-retries", name), "unwanted")


def run(function):
    title = "python: " + function.__name__.replace("_", " ")
    if not re.search(os.environ.get("INTEROP_ONLY", ""), title):
        return True
    try:
        function(function.__name__)
    except Exception:
        print(f"FAIL {title}\n    " + traceback.format_exc().replace("\n", "\n    "), flush=True)
        return False
    print(f"PASS {title}", flush=True)
    return True


with ThreadPoolExecutor(len(CASES)) as pool:
    passed = all(list(pool.map(run, CASES)))
# The clients leave threads behind.
os._exit(0 if passed else 1)
