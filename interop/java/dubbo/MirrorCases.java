package dubbo;

import dubbo.api.Color;
import dubbo.api.Everything;
import dubbo.api.Item;
import dubbo.api.Mirror;
import dubbo.api.OrderException;
import harness.Check;
import harness.Suite;
import java.lang.reflect.Field;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.dubbo.rpc.RpcContext;
import org.apache.dubbo.rpc.service.EchoService;

/** What must hold of any Mirror: ours, or Java's behind our consumer. */
record MirrorCases(Mirror mirror, String answerer) {
    void addTo(Suite suite, String label) {
        suite.smoke(label + " agrees on the value of every type", this::sampleIsAgreedOn);
        suite.smoke(label + " carries every type bare", this::everyTypeBare);
        suite.smoke(label + " carries an emoji on a chunk boundary", this::chunkedText);
        suite.smoke(label + " carries byte arrays at each chunk edge", this::chunkedBytes);
        suite.smoke(label + " tells overloads apart, and inherits methods", this::overloads);
        suite.smoke(label + " runs void and one-way methods", this::voidAndOneWay);
        suite.smoke(label + " throws a custom exception with its causes", this::exceptions);
        suite.smoke(label + " keeps shared and cyclic values", this::references);
        suite.test(label + " carries seeded random values", this::randomValues);
    }

    private void sampleIsAgreedOn() {
        Same.check(Samples.everything(), mirror.sample());
        Check.that(mirror.isSample(Samples.everything()), "the sample was not recognised");
    }

    private void everyTypeBare() throws ReflectiveOperationException {
        Everything all = Samples.everything();
        Set<String> onlyNested = Set.of("grid", "longsByName", "itemsById", "next");
        for (Field field : Everything.class.getFields()) {
            if (!onlyNested.contains(field.getName())) {
                echoes(field.getType(), Same.read(field, all));
            }
        }
        echoes(Integer.class, Integer.MIN_VALUE);
        echoes(Long.class, null);
        echoes(String.class, null);
        echoes(double.class, Double.NaN);
        echoes(char[].class, "é😀".toCharArray());
        echoes(long[].class, new long[] {0, Long.MAX_VALUE});
        echoes(String[].class, new String[] {"a", null});
        echoes(ZoneId.class, ZoneOffset.UTC);
        echoes(Color.class, Color.DARK_BLUE);
        echoes(Item.class, Samples.item());
        echoes(Map.class, new HashMap<>(Map.of("one", 1L)));
        // Not nested: before Dubbo 3.3, Java cannot read back the references that it writes for that.
        echoes(Object.class, all);
        all.next = Samples.everything();
        echoes(Everything.class, all);
        Check.equal("ping", ((EchoService) mirror).$echo("ping"));
    }

    private void echoes(Class<?> type, Object value) throws ReflectiveOperationException {
        Same.check(value, Mirror.class.getMethod("echo", type).invoke(mirror, value));
    }

    private void chunkedText() {
        for (int before : new int[] {0, 30, 1022, 32_766, 32_767, 32_768, 65_534, 65_535}) {
            for (String letter : List.of("a", "中")) {
                String text = letter.repeat(before) + "😀";
                Check.equal(text, mirror.echo(text));
                Check.equal(text + letter, mirror.echo(text + letter));
            }
        }
    }

    /** Java cuts at 4,093 or 8,189 bytes, less what its buffer already holds. We cut at 65,535. */
    private void chunkedBytes() {
        Samples samples = new Samples(1);
        IntStream edges = IntStream.of(1, 16, 1024, 4093, 4096, 8186, 8189, 8192, 16_378, 32_768, 65_535, 131_070);
        IntStream lengths = edges.flatMap(edge -> IntStream.rangeClosed(edge - 1, edge + 1));
        IntStream firstChunk = IntStream.rangeClosed(8189 - 64, 8189 - 32);
        IntStream.concat(lengths, IntStream.concat(firstChunk, IntStream.of(3 << 20))).forEach(length -> {
            byte[] bytes = samples.bytes(length);
            Check.equal(bytes, mirror.echo(bytes));
        });
    }

    @SuppressWarnings("deprecation")
    private void overloads() {
        Check.equal("long 1", mirror.describe(1L));
        Check.equal("Long 1", mirror.describe(Long.valueOf(1)));
        Check.equal("no Long", mirror.describe(null));
        RpcContext.getContext().setAttachment("trace-id", "abc");
        Check.equal(answerer + " abc", mirror.name());
    }

    private void voidAndOneWay() throws Exception {
        synchronized (MirrorCases.class) { // Both relays add to one Java provider's total.
            long before = mirror.total();
            mirror.add(2);
            Check.equal(before + 2, mirror.total());
            mirror.addLater(3);
            Check.eventually(() -> Check.equal(before + 5, mirror.total()));
        }
    }

    private void exceptions() {
        OrderException thrown = Check.fails(OrderException.class, () -> mirror.fail(42));
        Check.equal("refused 42", thrown.getMessage() + " " + thrown.code);
        Check.equal("java.lang.IllegalStateException: the cause", thrown.getCause().toString());
        Throwable root = thrown.getCause().getCause();
        Check.equal("java.lang.IllegalArgumentException: the root 😀", root.toString());
        Check.equal(null, root.getCause());
        Check.equal(0, root.getSuppressed().length);
        if (answerer.equals("java")) {
            Check.contains(root.getStackTrace()[0].toString(), "dubbo.JavaMirror.fail(JavaMirror.java:");
        }
    }

    private void references() {
        Item item = Samples.item();
        Same.check(List.of(item, item), mirror.pair(item, item));

        List<Object> cycle = new ArrayList<>(List.of(item, item));
        cycle.add(cycle);
        List<?> echoed = (List<?>) mirror.echo((Object) cycle);
        Same.check(item, echoed.get(0));
        Check.that(echoed.get(0) == echoed.get(1) && echoed.get(2) == echoed, "identities were lost");
    }

    private void randomValues() {
        for (int seed = 0; seed < 300; seed++) {
            Object value = new Samples(seed).randomValue(3);
            Everything all = new Samples(seed).randomEverything();
            try {
                Same.check(value, mirror.echo(value));
                Same.check(all, mirror.echo(all));
            } catch (RuntimeException | AssertionError failure) {
                throw new AssertionError("with seed " + seed, failure);
            }
        }
    }
}
