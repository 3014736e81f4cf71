package soak;

import harness.Check;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;

/** The server's process, its clock, and what it uses. */
final class Server {
    /**
     * Retention is an hour at least, so the server's clock runs this many times as fast as ours. Much
     * faster, and sessions would end between the heartbeats of the gRPC client.
     */
    static final int PACE = 4;
    /** How long a message stays, by our clock: an hour of the server's, and an eighth for its segment. */
    static final Duration RETENTION = Duration.ofMinutes(68).dividedBy(PACE);

    private static final Path WORK = Path.of(System.getenv("WORK"));
    private static final long BEGAN = System.currentTimeMillis();
    private static volatile long shiftSeconds;

    private final List<String> command;
    private Process process;

    /** What the process holds at one moment. */
    record Usage(long memoryKib, long files, long diskKib) {
        @Override
        public String toString() {
            return memoryKib / 1024 + " MiB of memory, " + files + " open files, " + diskKib / 1024 + " MiB of disk";
        }
    }

    Server(List<String> command) throws IOException {
        this.command = command;
        advanceClock();
        new Loop("clock", 1000, Server::advanceClock).start();
    }

    /** The server's time, or a few seconds later: it reads its shift once a second. */
    static long now() {
        return System.currentTimeMillis() + shiftSeconds * 1000;
    }

    void start() throws Exception {
        Path output = WORK.resolve("server.out");
        process = new ProcessBuilder(command).redirectOutput(output.toFile())
            .redirectError(Redirect.appendTo(WORK.resolve("server.log").toFile())).start();
        Check.eventually(() -> Check.that(!process.isAlive() || Files.readString(output).contains("ready"), "silent"));
    }

    void kill() {
        process.destroyForcibly().onExit().join();
    }

    /** Memory is what is resident or swapped out, without the program's own file. */
    Usage usage() throws Exception {
        Check.that(process.isAlive(), "the server has ended by itself: see server.log");
        Path proc = Path.of("/proc/" + process.pid());
        long memory = Files.readAllLines(proc.resolve("status")).stream()
            .filter(line -> line.matches("(RssAnon|VmSwap):.*"))
            .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", ""))).sum();
        // A file may go while it is counted.
        long disk = Check.eventuallyGet(() -> {
            try (Stream<Path> files = Files.walk(WORK.resolve("broker-a"))) {
                return files.mapToLong(file -> file.toFile().length()).sum();
            }
        });
        return new Usage(memory, proc.resolve("fd").toFile().list().length, disk / 1024);
    }

    private static void advanceClock() throws IOException {
        shiftSeconds = (System.currentTimeMillis() - BEGAN) * (PACE - 1) / 1000;
        Path next = Files.writeString(WORK.resolve("clock.next"), "+" + shiftSeconds + "\n");
        Files.move(next, WORK.resolve("clock"), StandardCopyOption.ATOMIC_MOVE);
    }
}
