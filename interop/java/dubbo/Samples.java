package dubbo;

import dubbo.api.Color;
import dubbo.api.Everything;
import dubbo.api.Item;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.Duration;
import java.time.Instant;
import java.time.MonthDay;
import java.time.Period;
import java.time.Year;
import java.time.YearMonth;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.util.ArrayList;
import java.util.Date;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;

/** Values to send: one that Rust spells out too, and seeded random ones. */
final class Samples {
    private final Random random;
    /** Containers made so far. Using one again makes hessian-lite write a reference. */
    private final List<Object> made = new ArrayList<>();

    Samples(long seed) {
        random = new Random(seed);
    }

    static Item item() {
        Item item = new Item();
        item.id = 7;
        item.label = "tea 🍵";
        item.color = Color.DARK_BLUE;
        item.price = new BigDecimal("12.50");
        return item;
    }

    static Everything everything() {
        Everything all = new Everything();
        Item item = item();
        all.flag = true;
        all.tiny = -128;
        all.small = 32_767;
        all.medium = -262_145;
        all.large = 3;
        all.single = 0.1f;
        all.precise = 0.009;
        all.letter = '中';
        all.boxed = 1L;
        all.text = "nul \0, é, 中, 😀";
        all.bytes = new byte[] {0, -1, -128};
        all.decimal = new BigDecimal("-1.10E+30");
        all.integer = new BigInteger("-340282366920938463463374607431768211455");
        all.uuid = UUID.fromString("123e4567-e89b-12d3-a456-426614174000");
        setTimes(all, ZonedDateTime.parse("2024-02-29T20:30:45.123456789+08:00[Asia/Shanghai]"));
        all.duration = Duration.ofMillis(-1250);
        all.period = Period.of(1, -2, 3);
        all.items = new ArrayList<>(List.of(item, item));
        all.itemArray = new Item[] {item};
        all.grid = new int[][] {{1, 2}, {}};
        all.colors = new HashSet<>(List.of(Color.values()));
        all.longsByName = new HashMap<>(Map.of("small", new ArrayList<>(List.of(1L, Long.MIN_VALUE))));
        all.itemsById = new HashMap<>(Map.of(7L, item));
        return all;
    }

    private static void setTimes(Everything all, ZonedDateTime moment) {
        long millis = moment.toInstant().toEpochMilli();
        all.date = new Date(millis);
        all.sqlDate = new java.sql.Date(millis);
        all.sqlTime = new Time(millis);
        all.timestamp = new Timestamp(millis);
        all.localDate = moment.toLocalDate();
        all.localTime = moment.toLocalTime();
        all.localDateTime = moment.toLocalDateTime();
        all.instant = moment.toInstant();
        all.year = Year.from(moment);
        all.yearMonth = YearMonth.from(moment);
        all.monthDay = MonthDay.from(moment);
        all.zoneOffset = moment.getOffset();
        all.zoneId = moment.getZone();
        all.offsetDateTime = moment.toOffsetDateTime();
        all.offsetTime = all.offsetDateTime.toOffsetTime();
        all.zonedDateTime = moment;
    }

    /** For Rust's typed mapping. */
    Everything randomEverything() {
        Everything all = everything();
        all.tiny = (byte) number();
        all.small = (short) number();
        all.medium = (int) number();
        all.large = number();
        all.single = (float) fraction();
        all.precise = fraction();
        all.boxed = random.nextBoolean() ? null : number();
        all.text = text();
        all.bytes = bytes(random.nextInt(2000));
        all.integer = integer();
        all.decimal = new BigDecimal(integer(), random.nextInt(-150, 150));
        all.uuid = new UUID(random.nextLong(), random.nextLong());
        setTimes(all, moment());
        all.duration = Duration.ofNanos(number());
        all.next = random.nextInt(3) == 0 ? randomEverything() : null;
        return all;
    }

    /** For Rust's dynamic value. */
    Object randomValue(int depth) {
        return switch (random.nextInt(depth == 0 ? 13 : 24)) {
            case 0 -> null;
            case 1 -> random.nextBoolean();
            case 2 -> (Object) (int) number();
            case 3 -> (Object) number();
            case 4 -> (Object) fraction();
            case 5 -> text() + (random.nextBoolean() ? "\uD83D" : "");
            case 6 -> bytes(random.nextInt(1100));
            case 7 -> new Date(random.nextBoolean() ? number() : 60_000L * random.nextInt());
            case 8 -> new BigDecimal(integer(), random.nextInt(-9, 9));
            case 9 -> Color.values()[random.nextInt(2)];
            case 10 -> moment();
            case 11 -> integer();
            case 12 -> made.isEmpty() ? null : made.get(random.nextInt(made.size()));
            default -> remember(container(depth));
        };
    }

    private Object container(int depth) {
        int size = random.nextInt(10);
        return switch (random.nextInt(9)) {
            case 0 -> item();
            case 1 -> random.ints(size).toArray();
            case 2 -> new HashSet<>(random.longs(size).boxed().toList());
            case 3 -> values(size, depth).toArray();
            case 4 -> new LinkedList<>(values(size, depth));
            case 5 -> fill(new HashMap<>(), values(size, depth));
            case 6 -> fill(new LinkedHashMap<>(), values(size, depth));
            default -> values(size, depth);
        };
    }

    private List<Object> values(int count, int depth) {
        List<Object> values = new ArrayList<>();
        while (values.size() < count) {
            values.add(randomValue(depth - 1));
        }
        return values;
    }

    private Map<Object, Object> fill(Map<Object, Object> map, List<Object> values) {
        values.forEach(value -> map.put(random.nextBoolean() ? text() : number(), value));
        return map;
    }

    private Object remember(Object container) {
        made.add(container);
        return container;
    }

    byte[] bytes(int length) {
        byte[] bytes = new byte[length];
        random.nextBytes(bytes);
        return bytes;
    }

    /** Of any width, so that every compact form comes up. */
    private long number() {
        return random.nextLong() >> random.nextInt(64);
    }

    private double fraction() {
        return switch (random.nextInt(3)) {
            case 0 -> number();
            case 1 -> 0.001 * (int) number();
            default -> random.nextGaussian();
        };
    }

    private BigInteger integer() {
        BigInteger magnitude = new BigInteger(random.nextInt(300), random);
        return random.nextBoolean() ? magnitude : magnitude.negate();
    }

    private String text() {
        int[] starts = {0, 0x7F0, 0x4E00, 0xFFC0, 0x1F600};
        StringBuilder text = new StringBuilder();
        random.ints(random.nextInt(40), 0, starts.length)
            .forEach(block -> text.appendCodePoint(starts[block] + random.nextInt(64)));
        return text.toString();
    }

    private ZonedDateTime moment() {
        String[] zones = {"UTC", "Asia/Kathmandu", "America/St_Johns", "-03:30"};
        Instant instant = Instant.ofEpochSecond(8L * random.nextInt(), random.nextInt(1_000_000_000));
        return instant.atZone(ZoneId.of(zones[random.nextInt(zones.length)]));
    }
}
