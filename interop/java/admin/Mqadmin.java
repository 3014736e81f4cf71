package admin;

import static clients.Fixture.NAMESRV;

import harness.Check;
import harness.Printed;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs mqadmin's commands through its own entry point, without a JVM for each. */
final class Mqadmin extends MQAdminStartup {
    private Mqadmin() { }

    /** What a command printed, with each run of blanks as one space and each line between spaces. */
    record Output(String text) {
        Output has(String... parts) {
            Check.contains(text, parts);
            return this;
        }

        Output lacks(String part) {
            Check.that(!text.contains(part), "did not expect \"" + part + "\" in: " + text);
            return this;
        }

        /** Some line has these cells side by side. */
        Output hasRow(Object... cells) {
            return has(Stream.of(cells).map(String::valueOf).collect(Collectors.joining(" ", " ", " ")));
        }

        /** The first group of the first match. */
        String find(String regex) {
            Matcher matcher = Pattern.compile(regex).matcher(text);
            Check.that(matcher.find(), "expected /" + regex + "/ in: " + text);
            return matcher.group(1);
        }
    }

    /** Runs a command that must not fail. The line is formatted with the values, then split at spaces. */
    static Output mqadmin(String line, Object... values) {
        return attempt(line, values).lacks("Exception: ");
    }

    /** Runs a command. A failure shows as a stack trace in the output, as it does to an operator. */
    static Output attempt(String line, Object... values) {
        // Some commands keep the client of their last run, which is shut down.
        SUB_COMMANDS.clear();
        String text = "\n" + Printed.by(() -> main((line.formatted(values) + " -n " + NAMESRV).split(" "))) + "\n";
        return new Output(text.replace("\n", " \n ").replaceAll("[ \t]+", " "));
    }

    static Output read(Path file) throws IOException {
        return new Output(Files.readString(file));
    }
}
