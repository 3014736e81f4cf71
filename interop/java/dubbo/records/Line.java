package dubbo.records;

import dubbo.api.Color;
import dubbo.api.Item;
import java.io.Serializable;
import java.util.List;

/** A record, which only Dubbo 3.3 can send. */
public record Line(Item item, List<Color> colors, int quantity) implements Serializable { }
