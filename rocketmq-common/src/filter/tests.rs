use super::*;

const ORDER: &str = "TAGS\u{1}paid\u{2}n\u{1}5\u{2}price\u{1}9.5\u{2}who\u{1}O'Brien\u{2}\
                     vip\u{1}TRUE\u{2}big\u{1}9007199254740993\u{2}blank\u{1}\u{2}";

/// True, false, or `None` when neither the condition nor its negation selects the order.
fn truth(condition: &str) -> Option<bool> {
    let selects = |sql: &str| Filter::sql(sql).unwrap().matches(Properties::new(ORDER));
    match (selects(condition), selects(&format!("NOT ({condition}\n)"))) {
        (false, false) => None,
        (holds, _) => Some(holds),
    }
}

#[track_caller]
fn assert_all(expected: Option<bool>, conditions: &[&str]) {
    for condition in conditions {
        assert_eq!(truth(condition), expected, "{condition}");
    }
}

fn refusal(sql: &str) -> String {
    Filter::sql(sql).unwrap_err().to_string().replace("invalid SQL92 filter at character ", "")
}

#[test]
fn a_star_or_nothing_matches_every_message() {
    for expression in ["", "*", " * "] {
        let filter = Filter::parse("", expression).unwrap();
        assert!(filter.is_all() && filter.may_match(7) && filter.matches(Properties::new("")));
        assert_eq!((filter.kind(), filter.expression()), ("TAG", "*"));
        assert_eq!(filter, Filter::default());
    }
}

#[test]
fn a_tag_list_matches_its_tags_exactly() {
    let filter = Filter::parse("TAG", "sent || paid||").unwrap();
    assert!(filter.may_match(tag_hash("paid")) && !filter.may_match(tag_hash("Paid")));
    assert!(filter.matches(Properties::new(ORDER)));
    assert!(!filter.matches(Properties::new("TAGS\u{1}pai")));
    assert!(!filter.matches(Properties::new("")));
    assert_eq!(Filter::tags(" || "), Err(FilterError::NoTags));
}

#[test]
fn tags_whose_hashes_collide_are_told_apart() {
    let filter = Filter::tags("plumless").unwrap();
    assert!(filter.may_match(tag_hash("buckeroo")));
    assert!(!filter.matches(Properties::new("TAGS\u{1}buckeroo")));
}

#[test]
fn the_stored_hash_is_the_crc32_of_the_tag() {
    assert_eq!(tag_hash("123456789"), 0xCBF4_3926);
}

#[test]
fn filters_of_different_kinds_differ() {
    assert_ne!(Filter::parse("TAG", "a"), Filter::parse("SQL92", "a"));
    assert_eq!(Filter::parse("CLASS", "a"), Err(FilterError::UnknownKind("CLASS".into())));
}

#[test]
fn comparisons_read_a_property_as_the_type_it_meets() {
    assert_all(
        Some(true),
        &[
            "n = 5",
            "5 = n",
            "n = 5.0",
            "n = '5'",
            "n <> '05'",
            "n >= 5L",
            "n > -1",
            "n < +.6e1",
            "n < price",
            "price > 9",
            "price <= 95E-1",
            "vip = true",
            "who = FALSE",
            "n > 0.0",
            "big > 9007199254740992",
            "n BETWEEN 5 AND 6",
            "n not between -3 and 4",
        ],
    );
    assert_all(Some(false), &["n < 5", "n <> 5", "vip", "price BETWEEN 1 AND n", "TRUE = 1"]);
}

#[test]
fn text_is_searched_and_listed() {
    assert_all(
        Some(true),
        &[
            "who = 'O''Brien'",
            "TAGS IN ('sent', 'paid')",
            "TAGS NOT IN ('Paid')",
            "who CONTAINS 'Br'",
            "who STARTSWITH 'O'''",
            "who NOT ENDSWITH 'O'",
        ],
    );
    assert_all(Some(false), &["who CONTAINS ''", "who NOT CONTAINS ''", "who ENDSWITH 'Br'"]);
}

#[test]
fn a_missing_property_follows_javas_null_rules() {
    assert_all(
        None,
        &[
            "x",
            "NULL",
            "x = 1",
            "x <> 1",
            "x > 1",
            "1 < x",
            "x IN ('a')",
            "x NOT IN ('a')",
            "x BETWEEN 1 AND 2",
            "x = 1 AND n = 5",
            "x = 1 OR n = 6",
            "-n = -5",
            "tags = 'paid'",
        ],
    );
    assert_all(
        Some(true),
        &["x IS NULL", "blank IS NULL", "n IS NOT NULL", "x = y", "n <> x", "x = 1 OR n = 5"],
    );
    assert_all(
        Some(false),
        &["n = x", "x = 1 AND n = 6", "x CONTAINS 'a'", "x NOT CONTAINS 'a'", "n BETWEEN 6 AND x"],
    );
}

#[test]
fn text_that_is_no_number_fails_the_filter_once_it_is_reached() {
    assert_all(None, &["who > 1", "who = 1 OR n = 5", "who < TAGS"]);
    assert_all(Some(true), &["n = 5 OR who = 1"]);
}

#[test]
fn and_binds_before_or_and_not_before_everything() {
    assert_all(Some(true), &["n = 5 OR n = 6 AND n = 7", "n > 1 = TRUE", "NOT (n = 6)"]);
    assert_all(Some(false), &["(n = 5 OR n = 6) AND n = 7", "NOT n = 6"]);
}

#[test]
fn comments_are_skipped() {
    assert_all(Some(true), &["n /* it's **/ = -- 6\r\n 5 -- done"]);
}

#[test]
fn a_refusal_says_what_is_wrong_and_where() {
    for (sql, expected) in [
        ("", "1: expected a property, a value, NOT or (, found the end"),
        ("a = 'é' AND b != 1", "15: write <> in place of !="),
        ("a LIKE 'x%'", "3: expected an operator or the end, found \"LIKE\""),
        ("(a = 1", "7: expected an operator or ), found the end"),
        ("a = 'it''s", "5: the quote is never closed"),
        ("a = \"x\"", "5: text goes in single quotes"),
        ("a /* b", "3: the comment is never closed"),
        ("a = 1 && b", "7: unexpected character \"&\""),
        ("a = NULL", "5: nothing equals NULL: use IS NULL or IS NOT NULL"),
        ("a > 'b'", "5: only numbers and properties can be put in order"),
        ("a IN (1)", "7: expected text in single quotes, found \"1\""),
        ("1 IN ('a')", "1: IN needs the name of a property on its left"),
        ("a AND 1", "7: expected a condition, found only a value"),
        ("a BETWEEN 2 AND 1", "11: the lower bound of BETWEEN is above the upper one"),
        ("a > 1x", "5: 1x is not a number that fits in 64 bits"),
        ("a > 1e999", "5: 1e999 is not a number that fits in 64 bits"),
        ("a NOT > 1", "7: expected IN, BETWEEN, CONTAINS, STARTSWITH or ENDSWITH, found \">\""),
    ] {
        assert_eq!(refusal(sql), expected);
    }
}

#[test]
fn depth_and_length_are_bounded_but_long_chains_are_not_deep() {
    let bracketed = |depth| format!("{}n = 5{}", "(".repeat(depth), ")".repeat(depth));
    assert!(Filter::sql(&bracketed(MAX_DEPTH)).unwrap().matches(Properties::new(ORDER)));
    let many = 20_000;
    for deep in [
        bracketed(MAX_DEPTH + 1),
        "a OR b AND c = (".repeat(many / 2),
        "NOT ".repeat(many),
        "- ".repeat(many),
        format!("a{}", " = a".repeat(many)),
        format!("a{}", " IS NULL".repeat(many)),
    ] {
        assert!(refusal(&deep).ends_with("it nests more than 100 levels deep"));
    }
    assert_eq!(truth(&format!("{}n = 5", "n = 1 OR ".repeat(many))), Some(true));

    let long = "a".repeat(MAX_EXPRESSION_LEN + 1);
    assert_eq!(Filter::sql(&long), Err(FilterError::TooLong(long.len())));
    assert_eq!(Filter::tags(&long), Err(FilterError::TooLong(long.len())));
}

#[test]
fn random_expressions_are_refused_or_never_both_true_and_false() {
    let pieces: Vec<_> = "n who x 5 1. 1e - + 'a' ' é ( ) , = <> < >= NOT AND OR IS NULL IN \
                          BETWEEN CONTAINS TRUE /* */"
        .split(' ')
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut parsed = 0;
    for _ in 0..20_000 {
        let words = (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]);
        let sql = words.collect::<Vec<_>>().join(" ");
        if let Ok(filter) = Filter::sql(&sql) {
            let opposite = Filter::sql(&format!("NOT ({sql})")).unwrap();
            let order = Properties::new(ORDER);
            assert!(!(filter.matches(order) && opposite.matches(order)), "{sql}");
            parsed += 1;
        }
    }
    assert!(parsed > 500);
}
