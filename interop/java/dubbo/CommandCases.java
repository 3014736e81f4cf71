package dubbo;

import harness.Check;
import harness.Suite;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** "rocketmq dubbo call" on one provider of Mirror, which says "refusal" of an interface that it lacks. */
record CommandCases(String rocketmq, int port, String refusal) {
    private static final String ITEM = "{\"id\":7,\"label\":\"tea\",\"color\":\"DARK_BLUE\",\"price\":12.50}";

    void addTo(Suite suite, String label) {
        suite.smoke(label + " prints numbers exactly and dates as ISO text", this::results);
        suite.smoke(label + " builds arguments from JSON", this::arguments);
        suite.smoke(label + " prints an exception with its causes, and exits with 1", this::failures);
    }

    private void results() throws Exception {
        Check.contains(call(0, "sample"), "\"decimal\":-1.10E+30", "\"precise\":0.009", "\"price\":12.50",
            "\"integer\":-340282366920938463463374607431768211455", "\"small\":[1,-9223372036854775808]",
            "\"date\":\"2024-02-29T12:30:45.123Z\"", "\"timestamp\":\"2024-02-29T12:30:45.123Z\"",
            "\"zonedDateTime\":\"2024-02-29T20:30:45.123456789+08:00[Asia/Shanghai]\"", "\"color\":\"DARK_BLUE\"",
            "\"duration\":\"PT-1.25S\"", "\"bytes\":{\"base64\":\"AP+A\"}", "😀");
    }

    private void arguments() throws Exception {
        echoes("long", "9007199254740993");
        echoes("long[]", "[1,2]");
        echoes("byte[]", "\"{}\"");
        echoes("java.math.BigDecimal", "0.10000000000000000000001");
        echoes("java.time.Instant", "\"2024-02-29T12:30:45Z\"");
        echoes("dubbo.api.Color", "\"RED\"");
        Check.contains(call(0, "echo", "--types", "java.util.List", "--args", "[[" + ITEM + "]]"), "\"price\":12.50");
        Check.contains(call(0, "pair", "--args", "[" + ITEM + "," + ITEM + "]"), "\"id\":7", "\"DARK_BLUE\"");
        Check.contains(call(0, "name", "--attach", "trace-id=abc", "--raw"), " abc");
    }

    private void echoes(String type, String json) throws Exception {
        Check.equal(json + "\n", call(0, "echo", "--types", type, "--args", "[" + json + "]"));
    }

    private void failures() throws Exception {
        String causes = "Caused by: java.lang.IllegalStateException: the cause\n";
        Check.equal("dubbo.api.OrderException: refused\n" + causes
            + "Caused by: java.lang.IllegalArgumentException: the root 😀\n",
            call(1, "fail", "--types", "int", "--args", "[1]"));
        Check.contains(call(1, "fail", "--args", "[1]"), "OrderException: refused", causes);
        // Dubbo 3.2 words its refusals in fastjson2.
        Check.contains(callOn("dubbo.api.Missing", 70, "total"), refusal);
    }

    private String call(int exitCode, String... arguments) throws Exception {
        return callOn("dubbo.api.Mirror", exitCode, arguments);
    }

    private String callOn(String api, int exitCode, String... arguments) throws Exception {
        List<String> command = new ArrayList<>(List.of(rocketmq, "dubbo", "call", "--timeout", "60s"));
        command.addAll(List.of("--providers", Dubbo.SCHEME + "://127.0.0.1:" + port, api));
        command.addAll(List.of(arguments));
        Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
        String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
        Check.that(process.waitFor() == exitCode, List.of(arguments) + " gave " + process.exitValue() + ": " + output);
        return output;
    }
}
