package dubbo;

import dubbo.api.Color;
import dubbo.api.Item;
import dubbo.api.Mirror;
import dubbo.records.Line;
import dubbo.records.Lines;
import harness.Check;
import harness.Suite;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.dubbo.common.Version;
import org.apache.dubbo.config.MethodConfig;
import org.apache.dubbo.rpc.RpcException;
import org.apache.dubbo.rpc.service.GenericException;
import org.apache.dubbo.rpc.service.GenericService;

/** Calls both ways between Apache Dubbo and interop/dubbo-peer. Arguments: RUST_PORT JAVA_PORT ROCKETMQ. */
public final class Main {
    private Main() { }

    public static void main(String[] arguments) throws Exception {
        int rust = Integer.parseInt(arguments[0]);
        int java = Integer.parseInt(arguments[1]);
        Suite suite = new Suite("Dubbo " + Version.getVersion());
        Dubbo.export(java, Mirror.class, new JavaMirror(), null);

        new MirrorCases(mirror(rust, null), "rust").addTo(suite, "our provider");
        new MirrorCases(mirror(rust, "blocking"), "java").addTo(suite, "our blocking consumer");
        new MirrorCases(mirror(rust, "demux"), "java").addTo(suite, "our demux consumer");
        String refusal = Version.getVersion().startsWith("2.") ? "Not found exported service" : "Fail to decode";
        new CommandCases(arguments[2], java, refusal).addTo(suite, "rocketmq dubbo call on Java");

        GenericService generic = Dubbo.refer(rust, Mirror.class, reference -> reference.setGeneric("true"));
        suite.smoke("our provider answers generic calls", () -> genericCalls(generic));
        Mirror missing = mirror(rust, "missing");
        suite.smoke("our provider says which groups it has", () ->
            Check.contains(Check.fails(RpcException.class, missing::total).getMessage(), "demux/dubbo.api.Mirror"));

        if (Version.getVersion().startsWith("3.3")) {
            new CommandCases(arguments[2], rust, "is not exported").addTo(suite, "rocketmq dubbo call on Rust");
            Dubbo.export(java, Lines.class, lines -> lines, "2.0.0");
            Lines lines = Dubbo.refer(rust, Lines.class, reference -> {
                reference.setGroup("demux");
                reference.setVersion("2.0.0");
            });
            suite.smoke("records pass both ways", () -> records(lines));
        }
        suite.run(2);
    }

    static Mirror mirror(int port, String group) {
        MethodConfig oneWay = new MethodConfig();
        oneWay.setName("addLater");
        oneWay.setReturn(false);
        return Dubbo.refer(port, Mirror.class, reference -> {
            reference.setGroup(group);
            reference.setMethods(List.of(oneWay));
        });
    }

    static void genericCalls(GenericService generic) {
        Map<String, Object> item = new HashMap<>(Map.of("id", 7, "color", "RED", "price", 1.5));
        Map<?, ?> echoed = (Map<?, ?>) generic.$invoke("echo", new String[] {"dubbo.api.Item"}, new Object[] {item});
        Check.equal(List.of("dubbo.api.Item", 7L, "RED", new BigDecimal("1.5")),
            List.of("class", "id", "color", "price").stream().map(echoed::get).toList());
        Map<?, ?> sample = (Map<?, ?>) generic.$invoke("sample", new String[0], new Object[0]);
        Check.equal("2024-02-29", sample.get("localDate"));

        GenericException thrown =
            Check.fails(GenericException.class, () -> generic.$invoke("fail", new String[] {"int"}, new Object[] {1}));
        Check.equal("dubbo.api.OrderException", thrown.getExceptionClass());
        Check.equal("refused", thrown.getExceptionMessage());
    }

    private static void records(Lines lines) {
        Item item = Samples.item();
        Line line = new Line(item, new ArrayList<>(List.of(Color.RED, Color.RED)), 3);
        List<Line> echoed = lines.echo(new ArrayList<>(List.of(line, line)));
        Check.equal(2, echoed.size());
        for (Line each : echoed) {
            Same.check(List.of(item, line.colors(), 3), List.of(each.item(), each.colors(), each.quantity()));
        }
    }
}
