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

/** One of our processes, which can be killed, frozen, cut off and started again on the same data. */
final class Server {
    static final List<String> NAMESRV = List.of(System.getenv("ROCKETMQ"), "namesrv");
    static final List<String> BROKER = List.of(System.getenv("BROKER"));

    /** Lasts as long as the JVM, which a case's own thread does not. */
    private static final ExecutorService LAUNCHER = Executors.newSingleThreadExecutor();

    final String name;
    /** Where its clients reach it: for a name server, where its controller's do. */
    String address;
    /** Its network namespace, if it has one of its own. */
    String machine;
    private final Path home;
    private final List<String> command;
    private Process process;

    /** It runs in a directory of its own, with the settings in a file there. */
    Server(String name, List<String> command, List<String> settings) throws IOException {
        this.name = name;
        this.home = Files.createDirectories(Path.of(name).toAbsolutePath());
        this.command = new ArrayList<>(command);
        if (!settings.isEmpty()) {
            this.command.addAll(List.of("-c", Files.write(home.resolve("server.conf"), settings).toString()));
        }
    }

    /** Gives it a machine of its own. */
    Server on(int host, int port) throws Exception {
        machine = Network.add(host);
        address = Network.ip(host) + ":" + port;
        command.addAll(0, List.of("ip", "netns", "exec", machine));
        return this;
    }

    /** The kernel ends the process with this JVM, however that ends. */
    static Process launch(ProcessBuilder builder) throws Exception {
        List<String> command = new ArrayList<>(List.of("setpriv", "--pdeathsig", "KILL"));
        command.addAll(builder.command());
        return LAUNCHER.submit(builder.command(command)::start).get();
    }

    Server start() throws Exception {
        Path output = home.resolve("out");
        ProcessBuilder builder = new ProcessBuilder(command).directory(home.toFile());
        builder.environment().remove("NAMESRV_ADDR");
        if (machine != null) {
            builder.environment().put("ROCKETMQ_HEALTH_BIND_ADDR", "0.0.0.0:8080");
        }
        builder.redirectOutput(output.toFile()).redirectError(Redirect.appendTo(home.resolve("log").toFile()));
        process = launch(builder);
        Check.eventually(() -> Check.that(!process.isAlive() || Files.readString(output).contains("ready"), name));
        Check.that(process.isAlive(), name + " did not start: " + Files.readString(home.resolve("log")));
        return this;
    }

    String at(int port) {
        return address.replaceFirst("\\d+$", String.valueOf(port));
    }

    void kill() {
        process.destroyForcibly().onExit().join();
    }

    void signal(String signal) throws Exception {
        Network.run("kill -" + signal + " " + process.pid());
    }

    int awaitExit() throws InterruptedException {
        return process.waitFor();
    }
}
