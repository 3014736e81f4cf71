package dubbo.records;

import java.util.List;

/** A versioned service of records. */
public interface Lines {
    List<Line> echo(List<Line> lines);
}
