package failover;

import harness.Check;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** One of our processes, which can be killed, frozen and started again on the same data. */
final class Server {
    static final Path WORK = Path.of(System.getenv("WORK"));

    /** Lasts as long as the JVM, which a case's own thread does not. */
    private static final ExecutorService LAUNCHER = Executors.newSingleThreadExecutor();

    final String name;
    /** Where its clients reach it: for a name server, where its controller's do. */
    final String address;
    private final List<String> command;
    private Process process;

    Server(String name, int port, List<String> command, String... settings) throws IOException {
        this.name = name;
        this.address = "127.0.0.1:" + port;
        // The kernel ends it with the thread that started it, however this JVM ends.
        this.command = new ArrayList<>(List.of("setpriv", "--pdeathsig", "KILL"));
        this.command.addAll(command);
        if (settings.length > 0) {
            Path file = Files.write(WORK.resolve("conf/" + name + ".conf"), List.of(settings));
            this.command.addAll(List.of("-c", file.toString()));
        }
    }

    void start() throws Exception {
        Path output = WORK.resolve(name + ".out");
        ProcessBuilder builder = new ProcessBuilder(command).directory(WORK.toFile());
        builder.environment().remove("NAMESRV_ADDR");
        builder.redirectOutput(output.toFile()).redirectError(Redirect.appendTo(WORK.resolve(name + ".log").toFile()));
        process = LAUNCHER.submit(builder::start).get();
        Check.eventually(() -> Check.contains(Files.readString(output), "ready"));
    }

    void kill() {
        process.destroyForcibly().onExit().join();
    }

    /** STOP cuts it off from everybody without closing a connection, and CONT ends that. */
    void signal(String signal) throws Exception {
        Check.equal(0, new ProcessBuilder("kill", "-" + signal, String.valueOf(process.pid())).start().waitFor());
    }

    int awaitExit() throws InterruptedException {
        return process.waitFor();
    }
}
