//! Tests of parsing, evaluating and compiling expressions.

use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use warpfleet_model::{ComputeCapability, Device, ElementType};

use super::*;

fn parse(text: &str) -> Result<Expression> {
    let mut names = Names {
        axes: vec!["n".into(), "kind".into()],
        has_index: true,
        ..Names::default()
    };
    Expression::parse(text, Location::new("test", None), &mut names)
}

fn with_scope<T>(work: impl FnOnce(&Scope<'_>) -> T) -> T {
    let device = Device {
        sm_count: 30,
        compute_capability: ComputeCapability::new(1, 3),
        ..Device::default()
    };
    work(&Scope::new(
        &[Value::Integer(1000), Value::Text("rows".into())],
        &[],
        &device,
    ))
}

/// The expression's value, or the message of its error.
fn evaluate(text: &str) -> String {
    match parse(text).and_then(|expression| with_scope(|scope| expression.evaluate(scope))) {
        Ok(value) => value.to_string(),
        Err(error) => error.message,
    }
}

#[test]
fn arithmetic_is_that_of_c() {
    for (text, expected) in [
        ("1 + 2 * 3 - 4", "3"),
        ("10 - 3 - 2", "5"),
        ("-7 / 2", "-3"),
        ("-7 % 2", "-1"),
        ("7 / 2.0", "3.5"),
        ("n * 1.5", "1500"),
        ("1 << 20 >> 2 + 1", "131072"),
        ("6 & 3 | 8 ^ 1", "11"),
        ("~5", "-6"),
        ("1 < 2 == 1", "true"),
        ("0 || 2 && !0", "true"),
        ("(n > 5) + (n >= 1000) + (n <= 9) + (n != 1e3)", "2"),
        ("n < 10 ? 1 : n < 2000 ? 2 : 3", "2"),
        ("if(kind == 'rows', sm_count, 0)", "30"),
        ("kind == 4", "false"),
        ("n == '1000'", "true"),
        ("compute_capability == 1.3 && sm_version == 13", "true"),
        ("0xffff_ffff_ffff_ffff", "18446744073709551615"),
        ("1e-3+1", "1.001"),
        ("min(n, 7, 9) + max(1, 2.5)", "9.5"),
        ("max(7, 0.5) / 2", "3.5"),
        ("ceil_div(n, 256) + ceil_div(-7, 2)", "1"),
        ("align_up(1613 * 32, 64) / 32", "1614"),
        (
            "pow(2, 10) + log2(n) + abs(-1) + floor(sqrt(n)) + ceil(0.1)",
            "1066",
        ),
        ("size_of('double') + size_of('f16')", "10"),
        ("0 && 1 / 0", "false"),
    ] {
        assert_eq!(evaluate(text), expected, "{text}");
    }
}

#[test]
fn faults_name_their_cause() {
    assert_snapshot!(evaluate("n / (n - 1000)"), @"division by zero in `n / (n - 1000)`");
    assert_snapshot!(evaluate("1.0 / 0"), @"division by zero in `1.0 / 0`");
    assert_snapshot!(evaluate("ceil_div(n, 0)"), @"division by zero in `ceil_div(n, 0)`");
    assert_snapshot!(evaluate("0xffffffffffffffff + 1"), @"overflow in `0xffffffffffffffff + 1`");
    assert_snapshot!(
        evaluate("0xffffffffffffffff * 0xffffffffffffffff"),
        @"overflow in `0xffffffffffffffff * 0xffffffffffffffff`"
    );
    assert_snapshot!(
        evaluate("99999999999999999999999999999999999999999"),
        @"overflow: 99999999999999999999999999999999999999999 does not fit in 64 bits"
    );
    assert_snapshot!(evaluate("1 << 64"), @"overflow: a shift by 64 in `1 << 64`");
    assert_snapshot!(evaluate("1e308 * 10"), @"overflow in `1e308 * 10`");
    assert_snapshot!(evaluate("floor(1e30)"), @"overflow in `floor(1e30)`");
    assert_snapshot!(evaluate("sqrt(-1)"), @"an undefined result in `sqrt(-1)`");
    assert_snapshot!(evaluate("kind + 1"), @"'rows' is text, not a number in `kind + 1`");
    assert_snapshot!(evaluate("1.5 << 1"), @"1.5 is not a whole number in `1.5 << 1`");
}

#[test]
fn likely_mistakes_get_a_suggestion() {
    assert_snapshot!(evaluate("sm_cuont"), @"
    unknown axis or name `sm_cuont`; did you mean `sm_count`?
      known: n, kind, i, compute_capability, sm_version, sm_count, clock_mhz, memory_bytes, l2_bytes, pitch_alignment, max_threads_per_block, max_threads_per_sm, max_shared_bytes_per_block
    ");
    assert_snapshot!(evaluate("ceildiv(n, 2)"), @"
    unknown function `ceildiv`; did you mean `ceil_div`?
      known: min, max, ceil_div, align_up, abs, floor, ceil, sqrt, log2, pow, size_of, if
    ");
    assert_snapshot!(
        evaluate("n = 4"),
        @"expected an operator before `= 4` in `n = 4`; did you mean `==`?"
    );
    assert_snapshot!(evaluate("2^20"), @"`^` is exclusive or (in `2^20`); did you mean `pow(2, …)`?");
    assert_snapshot!(
        evaluate("2 ** 20"),
        @"there is no `**` (in `2 ** 20`); did you mean `pow(a, b)` or `1 << b`?"
    );
    assert_snapshot!(
        evaluate("compute_capability >= 80"),
        @"`compute_capability` is written 8.0, not 80; did you mean `sm_version`?"
    );
}

#[test]
fn bad_syntax_is_explained() {
    assert_snapshot!(evaluate("(n"), @"expected `)` at the end of `(n`");
    assert_snapshot!(evaluate(""), @"expected a number or a name at the end of ``");
    assert_snapshot!(evaluate("min(1)"), @"`min` takes 2 arguments, not 1 (in `min(1)`)");
    assert_snapshot!(evaluate(&"(".repeat(100)), @"an expression may be nested 32 deep at most");
    assert_snapshot!(
        evaluate(&"1+".repeat(1000)),
        @"an expression may have 500 characters at most; name its parts under [let]"
    );
}

#[test]
fn a_fill_program_agrees_with_its_expression() {
    for text in [
        "(i * 7 + 3) % n - i / 4",
        "i % 2 == 0 ? i * 0.25 : -i",
        "(i << 3 | 5) ^ (i >> 1 & 6)",
        "min(i, 9, 20 - i) + max(i, 4.5) + abs(7 - i)",
        "(i <= 3) + (i >= 5) * 2 + (i > 8) * 4 + (i != 2) * 8 + (i * 0.5 && !(i < 1.5))",
        "kind == 'rows' ? floor(sqrt(i)) / 2 : 1 / 0",
    ] {
        let expression = parse(text).unwrap();
        with_scope(|scope| {
            let formula = expression.to_formula(scope, ElementType::F64).unwrap();
            for index in 0..30 {
                let expected = expression
                    .evaluate_at_index(scope, index)
                    .unwrap()
                    .to_real()
                    .unwrap();
                assert_eq!(
                    f64::from_bits(formula.evaluate(index)),
                    expected,
                    "{text} at {index}"
                );
            }
        });
    }
}

#[test]
fn a_fill_that_doubles_at_each_level_is_refused() {
    let expression = parse(&format!("{}i{}", "abs(".repeat(30), ")".repeat(30))).unwrap();
    let error = with_scope(|scope| expression.to_formula(scope, ElementType::I32)).unwrap_err();
    assert!(error.message.contains("too many operations"));
}

const TOKENS: &[&str] = &[
    "n",
    "i",
    "kind",
    "0",
    "1",
    "63",
    "0xffffffffffffffff",
    "1e308",
    "1e",
    ".",
    "'",
    "'é'",
    "é",
    "(",
    ")",
    ",",
    "+",
    "-",
    "*",
    "/",
    "%",
    "<<",
    ">>",
    "&",
    "~",
    "!",
    "<",
    "==",
    "?",
    ":",
    "pow(",
    "log2(",
    "align_up(",
    "if(",
    " ",
];

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_text_gives_a_value_or_a_message(tokens in prop::collection::vec(select(TOKENS), 1..10)) {
        // Two quotes can make the empty text, which is a value too.
        prop_assert!(!evaluate(&tokens.concat()).is_empty() || tokens.contains(&"'"));
    }
}
