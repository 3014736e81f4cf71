package dubbo.api;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.MonthDay;
import java.time.OffsetDateTime;
import java.time.OffsetTime;
import java.time.Period;
import java.time.Year;
import java.time.YearMonth;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;

/** Implemented twice: by JavaMirror, and in Rust by interop/dubbo-peer. Each echo returns its argument. */
public interface Mirror extends Named {
    Everything sample();
    boolean isSample(Everything candidate);
    String describe(long value);
    String describe(Long value);
    List<Item> pair(Item first, Item second);
    void add(long amount);
    void addLater(long amount);
    long total();
    void fail(int code) throws OrderException;

    default boolean echo(boolean value) { return value; }
    default byte echo(byte value) { return value; }
    default short echo(short value) { return value; }
    default int echo(int value) { return value; }
    default long echo(long value) { return value; }
    default float echo(float value) { return value; }
    default double echo(double value) { return value; }
    default char echo(char value) { return value; }
    default Integer echo(Integer value) { return value; }
    default Long echo(Long value) { return value; }
    default String echo(String value) { return value; }
    default byte[] echo(byte[] value) { return value; }
    default char[] echo(char[] value) { return value; }
    default long[] echo(long[] value) { return value; }
    default String[] echo(String[] value) { return value; }
    default Item[] echo(Item[] value) { return value; }
    default BigDecimal echo(BigDecimal value) { return value; }
    default BigInteger echo(BigInteger value) { return value; }
    default UUID echo(UUID value) { return value; }
    default Date echo(Date value) { return value; }
    default java.sql.Date echo(java.sql.Date value) { return value; }
    default Time echo(Time value) { return value; }
    default Timestamp echo(Timestamp value) { return value; }
    default LocalDate echo(LocalDate value) { return value; }
    default LocalTime echo(LocalTime value) { return value; }
    default LocalDateTime echo(LocalDateTime value) { return value; }
    default Instant echo(Instant value) { return value; }
    default Duration echo(Duration value) { return value; }
    default Period echo(Period value) { return value; }
    default Year echo(Year value) { return value; }
    default YearMonth echo(YearMonth value) { return value; }
    default MonthDay echo(MonthDay value) { return value; }
    default ZoneOffset echo(ZoneOffset value) { return value; }
    default ZoneId echo(ZoneId value) { return value; }
    default OffsetDateTime echo(OffsetDateTime value) { return value; }
    default OffsetTime echo(OffsetTime value) { return value; }
    default ZonedDateTime echo(ZonedDateTime value) { return value; }
    default Color echo(Color value) { return value; }
    default Item echo(Item value) { return value; }
    default Everything echo(Everything value) { return value; }
    default List<Item> echo(List<Item> value) { return value; }
    default Set<Color> echo(Set<Color> value) { return value; }
    default Map<String, Long> echo(Map<String, Long> value) { return value; }
    default Object echo(Object value) { return value; }
}
