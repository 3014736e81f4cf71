package failover;

import harness.Check;

/** A switch with a machine on each port, made of network namespaces. The JVM is on the switch itself. */
final class Network {
    private static boolean hasSwitch;

    private Network() { }

    static String ip(int host) {
        return "10.9.0." + host;
    }

    /** Makes the machine, and returns the name of its namespace. */
    static synchronized String add(int host) throws Exception {
        if (!hasSwitch) {
            run("ip link add switch type bridge");
            run("ip address add " + ip(254) + "/24 dev switch");
            run("ip link set switch up");
            hasSwitch = true;
        }
        String name = "host" + host;
        run("ip netns add " + name);
        run("ip link add " + name + " up master switch type veth peer name wire netns " + name);
        run("ip -n " + name + " address add " + ip(host) + "/24 dev wire");
        run("ip -n " + name + " link set wire up");
        run("ip -n " + name + " link set lo up");
        return name;
    }

    /** Every packet to or from the machine is dropped, and neither side is told. */
    static void cut(String machine) throws Exception {
        run("ip link set " + machine + " nomaster");
    }

    static void mend(String machine) throws Exception {
        run("ip link set " + machine + " master switch");
    }

    static void run(String command) throws Exception {
        Check.that(new ProcessBuilder(command.split(" ")).inheritIO().start().waitFor() == 0, command + " failed");
    }
}
