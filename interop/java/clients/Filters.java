package clients;

import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.producer;
import static clients.Fixture.reader;
import static clients.Fixture.texts;

import harness.Check;
import harness.Suite;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Tag and SQL92 filters. */
final class Filters {
    /** Each expression, and which of the messages of {@link #sendSamples} it lets through. */
    private static final String[][] SQL_CASES = {
        {"size > 5", "bc"},
        {"size >= 1 AND size < 10", "a"},
        {"size <> 10", "ac"},
        {"size BETWEEN 1 AND 10", "ab"},
        {"size NOT BETWEEN 1 AND 10", "c"},
        {"price > 2.5", "b"},
        {"city = 'Oslo'", "a"},
        {"city = 'O''Fallon'", "c"},
        {"city IN ('Oslo', '北京')", "ab"},
        {"city NOT IN ('Oslo', '北京')", "c"},
        {"city IS NULL", "d"},
        {"city is not null and (size = 1 or size = 100)", "ac"},
        {"NOT (size > 5)", "a"},
        {"size > 5 OR city IS NULL", "bcd"},
        {"city CONTAINS 'sl'", "a"},
        {"city STARTSWITH 'O'", "ac"},
        {"city NOT ENDSWITH 'on'", "ab"},
        {"urgent = TRUE", "b"},
        {"TAGS = 'red' OR TAGS = 'blue'", "ab"},
    };

    private Filters() { }

    static void addTo(Suite suite) {
        suite.smoke("a push consumer gets only the tags that it names", onTopic(1, f -> {
            // "Aa" and "BB" have the same Java hash.
            for (String tag : List.of("Aa", "BB", "other", "标签🙂", "last")) {
                f.sendTagged(tag, tag);
            }
            f.push(consumer -> consumer.subscribe(f.topic, "Aa || 标签🙂||last")).expect("Aa", "标签🙂", "last");
        }));

        suite.test("a match after a long run of other tags is found", onTopic(1, f -> {
            for (int batch = 0; batch < 4; batch++) {
                producer().send(numbers(0, 500).stream().map(f::message).toList());
            }
            f.sendTagged("rare", "needle");
            f.push(consumer -> consumer.subscribe(f.topic, "rare")).expect("needle");
        }));

        suite.smoke("a push consumer gets only what its SQL92 filter accepts", onTopic(1, f -> {
            sendSamples(f);
            f.push(consumer -> consumer.subscribe(f.topic, MessageSelector.bySql("size > 5"))).expect("b", "c");
        }));

        suite.test("SQL92 operators and null rules", onTopic(1, f -> {
            sendSamples(f);
            f.awaitStored(4);
            for (String[] each : SQL_CASES) {
                List<MessageExt> found = reader().pull(f.queue(0), MessageSelector.bySql(each[0]), 0)
                    .getMsgFoundList();
                String passed = found == null ? "" : String.join("", texts(found));
                Check.equal(each[0] + ": " + each[1], each[0] + ": " + passed);
            }
        }));

        suite.test("a consumer with a malformed SQL92 filter does not start", onTopic(1, f -> {
            MQClientException refusal = Check.fails(MQClientException.class,
                () -> f.push(consumer -> consumer.subscribe(f.topic, MessageSelector.bySql("size >"))));
            Check.equal(23, refusal.getResponseCode());
        }));
    }

    private static void sendSamples(Fixture f) throws Exception {
        send(f, "a", "red", Map.of("size", "1", "city", "Oslo", "price", "2.25", "urgent", "false"));
        send(f, "b", "blue", Map.of("size", "10", "city", "北京", "price", "2.75", "urgent", "true"));
        send(f, "c", "green", Map.of("size", "100", "city", "O'Fallon"));
        send(f, "d", "green", Map.of());
    }

    private static void send(Fixture f, String text, String tag, Map<String, String> properties) throws Exception {
        Message message = f.message(text);
        message.setTags(tag);
        properties.forEach(message::putUserProperty);
        f.send(message);
    }
}
