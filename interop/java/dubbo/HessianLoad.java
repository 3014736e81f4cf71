package dubbo;

import com.alibaba.com.caucho.hessian.io.Hessian2Input;
import com.alibaba.com.caucho.hessian.io.Hessian2Output;
import com.alibaba.com.caucho.hessian.io.SerializerFactory;
import harness.Check;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;

/** Measures Java's Hessian2, as "rocketmq bench hessian" measures ours, and prints JSON. Argument: SECONDS. */
public final class HessianLoad {
    private static final SerializerFactory FACTORY = new SerializerFactory();

    private HessianLoad() { }

    static final class Order implements Serializable {
        private static final long serialVersionUID = 1;
        long id;
        String customer;
        boolean paid;
        ArrayList<Line> lines;
    }

    static final class Line implements Serializable {
        private static final long serialVersionUID = 1;
        String sku;
        String name;
        int quantity;
        double price;
    }

    public static void main(String[] arguments) throws IOException {
        Order order = order();
        long best = 0;
        for (int second = 0; second < Integer.parseInt(arguments[0]); second++) {
            long trips = 0;
            for (long end = System.nanoTime() + 1_000_000_000; System.nanoTime() < end; trips++) {
                Check.equal(order.id, roundTrip(order).id);
            }
            best = Math.max(best, trips);
        }
        String kib = Files.readString(Path.of("/proc/self/status")).split("RssAnon:\\s+")[1].split(" ")[0];
        System.out.println("{\"rate\": " + best + ", \"cpu_us\": " + 1e6 / best
            + ", \"mib\": " + Long.parseLong(kib) / 1024.0 + "}");
    }

    private static Order order() {
        Order order = new Order();
        order.id = 1L << 40;
        order.customer = "customer@example.com";
        order.paid = true;
        order.lines = new ArrayList<>();
        for (int number = 0; number < 10; number++) {
            Line line = new Line();
            line.sku = "T-" + number;
            line.name = "Longjing green tea, 250 g";
            line.quantity = number;
            line.price = 12.5 + number;
            order.lines.add(line);
        }
        return order;
    }

    private static Order roundTrip(Order order) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream(1024);
        Hessian2Output output = new Hessian2Output(bytes);
        output.setSerializerFactory(FACTORY);
        output.writeObject(order);
        output.flush();
        Hessian2Input input = new Hessian2Input(new ByteArrayInputStream(bytes.toByteArray()));
        input.setSerializerFactory(FACTORY);
        return (Order) input.readObject(Order.class);
    }
}
