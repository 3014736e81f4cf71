"""Sends each line of its input with Apache's Python client, and says how that went."""

import os
import sys

from rocketmq import ClientConfiguration, Credentials, Message, Producer

TOPIC = "failover"

producer = Producer(ClientConfiguration(os.environ["GRPC_ADDR"], Credentials()), (TOPIC,))
producer.startup()
for line in sys.stdin:
    message = Message()
    message.topic, message.body = TOPIC, line.strip().encode()
    try:
        producer.send(message)
        print("sent", flush=True)
    except Exception as error:
        print("failed", repr(error), flush=True)
