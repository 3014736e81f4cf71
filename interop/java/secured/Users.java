package secured;

import harness.Check;
import harness.Printed;
import harness.Suite;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** mqadmin's ten commands for users and policies. They leave behind what the clients need. */
public final class Users {
    private Users() { }

    private static final class Mqadmin extends MQAdminStartup {
        static void run(String line, String user) {
            // Some commands keep the client of their last run, which is shut down.
            SUB_COMMANDS.clear();
            main0(line.split(" "), Clients.hook(user, "of-" + user));
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (String name : "java java-tls java-grpc retries halves go python node rust".split(" ")) {
            admin("updateTopic -r 1 -w 1 -a +message.type=MIXED -t shop-" + name);
        }
        admin("updateTopic -a +message.type=MIXED -t secrets");
        admin("createUser -u shop -p of-shop");
        admin("createAcl -s User:shop -r Topic:shop-*,Group:shop-* -a Pub,Sub -d Allow -i 127.0.0.0/8");
        admin("createUser -u reader -p of-reader");
        admin("createAcl -s User:reader -r Topic:shop-retries,Group:reader,Topic:%DLQ%reader -a Sub -d Allow");

        Suite suite = new Suite("mqadmin");
        suite.smoke("a user is created, changed, listed and deleted", () -> {
            admin("createUser -u clerk -p first -t Normal");
            admin("updateUser -u clerk -p second");
            admin("updateUser -u clerk -s disable");
            Check.contains(admin("getUser -u clerk"), "clerk second Normal disable");
            String listed = admin("listUser -f cler");
            Check.that(listed.contains("clerk") && !listed.contains("reader"), listed);
            admin("deleteUser -u clerk");
            Check.that(!admin("listUser").contains("clerk"), "the user is still listed");
        });
        suite.smoke("policies are created, changed, listed and deleted", () -> {
            admin("createUser -u porter -p of-porter");
            admin("createAcl -s User:porter -r Topic:doors,Group:keys -a Sub -d Allow");
            admin("updateAcl -s User:porter -r Topic:doors -a Pub,Get -d Deny -i 10.0.0.0/8");
            Check.contains(admin("getAcl -s User:porter"),
                "Topic:doors [Pub, Get] [10.0.0.0/8] Deny", "Group:keys [Sub]");
            admin("deleteAcl -s User:porter -r Topic:doors");
            String listed = admin("listAcl -s porter");
            Check.that(listed.contains("Group:keys") && !listed.contains("doors") && !listed.contains("shop"), listed);
            admin("deleteAcl -s User:porter");
            Check.that(!admin("listAcl").contains("porter"), "the policies are still listed");
        });
        suite.smoke("an ordinary user may not administer", () ->
            Check.contains(attempt("shop", "createUser -u accomplice -p x"), "lacks Update on Cluster:DefaultCluster"));
        suite.run(1);
    }

    private static String admin(String line) {
        String printed = attempt("admin", line);
        Check.that(!printed.contains("Exception") && !printed.contains("usage:"), line + ": " + printed);
        return printed;
    }

    /** What a command printed, with each run of blanks as one space. */
    private static String attempt(String user, String line) {
        String addressed = line + " -c DefaultCluster -n " + System.getenv("NAMESRV_ADDR");
        return Printed.by(() -> Mqadmin.run(addressed, user)).replaceAll("[ \t]+", " ");
    }
}
