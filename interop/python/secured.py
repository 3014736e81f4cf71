"""Apache's Python client with right credentials, wrong ones and none."""

import os
import re
import traceback

from rocketmq import ClientConfiguration, Credentials, FilterExpression, Message, Producer, SimpleConsumer

NAME = "shop-python"
RIGHT = Credentials("shop", "of-shop")


def configuration(credentials):
    return ClientConfiguration(os.environ["GRPC_ADDR"], credentials, request_timeout=20)


def send(credentials, topic):
    producer, message = Producer(configuration(credentials), (topic,)), Message()
    message.topic, message.body = topic, b"text"
    producer.startup()
    producer.send(message)


def it_works_with_the_right_secret():
    consumer = SimpleConsumer(configuration(RIGHT), NAME, {NAME: FilterExpression()}, 20)
    consumer.startup()
    send(RIGHT, NAME)
    [message] = consumer.receive(1, 120)
    assert message.body == b"text", message.body
    consumer.ack(message)


def it_is_refused_without_the_secret_or_the_right():
    for credentials, topic in ((Credentials(), NAME), (Credentials("shop", "guessed"), NAME), (RIGHT, "secrets")):
        try:
            send(credentials, topic)
            outcome = "it was sent"
        except Exception as error:
            outcome = str(error)
        # The client drops the reason, so the suite looks for it in the audit log.
        assert "failed to fetch" in outcome, outcome


status = 0
for case in (it_works_with_the_right_secret, it_is_refused_without_the_secret_or_the_right):
    title = f"python, {os.environ['LABEL']}: {case.__name__.replace('_', ' ')}"
    if re.search(os.environ.get("INTEROP_ONLY", ""), title):
        try:
            case()
            print(f"PASS {title}", flush=True)
        except Exception:
            print(f"FAIL {title}\n    " + traceback.format_exc().replace("\n", "\n    "), flush=True)
            status = 1
# The clients leave threads behind.
os._exit(status)
