package dubbo.api;

import java.io.Serializable;

/** A superclass with a field. */
public class Entity implements Serializable {
    private static final long serialVersionUID = 1;

    public long id;
}
