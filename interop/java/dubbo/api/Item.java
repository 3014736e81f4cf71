package dubbo.api;

import java.math.BigDecimal;

/** A small object. */
public class Item extends Entity {
    private static final long serialVersionUID = 1;

    public String label;
    public Color color;
    public BigDecimal price;
}
