use proptest::prelude::*;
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

fn value(text: &str) -> String {
    let value = parse(text).and_then(|expression| with_scope(|scope| expression.evaluate(scope)));
    value.map_or_else(|error| error.message, |value| value.to_string())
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
        assert_eq!(value(text), expected, "{text}");
    }
}

#[test]
fn faults_name_their_cause() {
    for (text, expected) in [
        ("n / (n - 1000)", "division by zero in `n / (n - 1000)`"),
        ("1.0 / 0", "division by zero"),
        ("ceil_div(n, 0)", "division by zero"),
        ("0xffffffffffffffff + 1", "overflow"),
        ("0xffffffffffffffff * 0xffffffffffffffff", "overflow"),
        ("99999999999999999999999999999999999999999", "overflow"),
        ("1 << 64", "overflow"),
        ("1e308 * 10", "overflow"),
        ("floor(1e30)", "overflow"),
        ("sqrt(-1)", "undefined"),
        ("kind + 1", "'rows' is text, not a number"),
        ("1.5 << 1", "1.5 is not a whole number"),
        ("sm_cuont", "did you mean `sm_count`?"),
        ("ceildiv(n, 2)", "did you mean `ceil_div`?"),
        ("n = 4", "did you mean `==`?"),
        ("2^20", "did you mean `pow(2, …)`?"),
        ("2 ** 20", "did you mean `pow(a, b)`"),
        ("compute_capability >= 80", "is written 8.0, not 80"),
        ("(n", "expected `)` at the end"),
        ("", "expected a number or a name"),
        ("min(1)", "takes 2 arguments, not 1"),
        (&"(".repeat(100), "nested 32 deep at most"),
        (&"1+".repeat(1000), "500 characters at most"),
    ] {
        assert!(value(text).contains(expected), "{text}: {}", value(text));
    }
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
                    .at_index(scope, index)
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

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_a_value_or_a_message(tokens in prop::collection::vec(prop::sample::select(vec![
        "n", "i", "kind", "0", "1", "63", "0xffffffffffffffff", "1e308", "1e", ".", "'", "'é'", "é", "(", ")", ",", "+", "-",
        "*", "/", "%", "<<", ">>", "&", "~", "!", "<", "==", "?", ":", "pow(", "log2(", "align_up(", "if(", " ",
    ]), 1..10)) {
        prop_assert!(!value(&tokens.concat()).is_empty() || tokens.contains(&"'"));
    }
}
