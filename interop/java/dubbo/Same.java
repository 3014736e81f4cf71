package dubbo;

import harness.Check;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Deep equality that also holds Long apart from Integer, and 1.10 from 1.1. */
final class Same {
    private Same() { }

    static void check(Object expected, Object actual) {
        check("value", expected, actual);
    }

    private static void check(String path, Object expected, Object actual) {
        if (expected instanceof List<?> && actual instanceof List<?>) {
            check(path, ((Collection<?>) expected).toArray(), ((Collection<?>) actual).toArray());
        } else if (expected instanceof Map<?, ?> wanted && actual instanceof Map<?, ?> got) {
            check(path + " keys", wanted.keySet(), got.keySet());
            wanted.forEach((key, value) -> check(path + "[" + key + "]", value, got.get(key)));
        } else if (expected == null || actual == null || expected instanceof Set<?>) {
            equal(path, expected, actual);
        } else {
            equal(path + " class", expected.getClass(), actual.getClass());
            checkParts(path, expected, actual);
        }
    }

    private static void checkParts(String path, Object expected, Object actual) {
        Class<?> type = expected.getClass();
        if (expected instanceof Object[] items) {
            equal(path + " length", items.length, Array.getLength(actual));
            for (int i = 0; i < items.length; i++) {
                check(path + "[" + i + "]", items[i], Array.get(actual, i));
            }
        } else if (type.getName().startsWith("dubbo.") && !(expected instanceof Enum<?>)) {
            for (Field field : type.getFields()) {
                check(path + "." + field.getName(), read(field, expected), read(field, actual));
            }
        } else {
            equal(path, expected, actual);
        }
    }

    static Object read(Field field, Object owner) {
        try {
            return field.get(owner);
        } catch (IllegalAccessException impossible) {
            throw new AssertionError(impossible);
        }
    }

    private static void equal(String path, Object expected, Object actual) {
        try {
            Check.equal(expected, actual);
        } catch (AssertionError difference) {
            throw new AssertionError(path + ": " + difference.getMessage());
        }
    }
}
