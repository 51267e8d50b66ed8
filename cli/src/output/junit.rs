//! What `compare` found, as JUnit XML. Every text passes through `xml_text`.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite, XmlString};
use warpfleet_results::difference::wording::{change, remarks, summary, words};
use warpfleet_results::difference::{Difference, Differences, Verdict};

/// The production `Char` of XML 1.0. No escape makes another character legal.
fn is_xml_character(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{d7ff}' | '\u{e000}'..='\u{fffd}' | '\u{10000}'..)
}

/// A character that XML cannot hold is spelled out, such as `\u{ffff}`, so that two cells keep different names.
fn xml_text(text: &str) -> XmlString {
    let mut legal = String::with_capacity(text.len());
    for character in text.chars() {
        if is_xml_character(character) {
            legal.push(character);
        } else {
            legal.extend(character.escape_unicode());
        }
    }
    XmlString::new(legal)
}

fn test_case(differences: &Differences<'_>, cell: &Difference<'_>) -> TestCase {
    let mut status = match cell.verdict {
        Verdict::NewlyFails | Verdict::NewlySkipped => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
        Verdict::Slower => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ if cell.estimate.is_none() => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    let parts = [
        words(cell.verdict),
        change(cell),
        remarks(cell, &cell.pair.moved()),
    ];
    let message = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(", ");
    // A reason may quote a program's coloured output, whose escape sequences `XmlString` removes whole.
    let message = xml_text(XmlString::new(message).as_str());
    status.set_message(message.clone());
    let class = if cell.pair.target.is_empty() {
        &differences.sides[1].name
    } else {
        &cell.pair.target
    };
    let mut case = TestCase::new(xml_text(&cell.pair.describe()), status);
    case.set_classname(xml_text(class)).set_system_out(message);
    case
}

pub fn write_junit(mut out: impl Write, differences: &Differences<'_>) -> io::Result<()> {
    let mut suite = TestSuite::new(xml_text(&summary(differences)));
    suite.test_cases.reserve_exact(differences.cells.len() + 1);
    suite.add_test_cases(
        differences
            .cells
            .iter()
            .map(|cell| test_case(differences, cell)),
    );
    if differences.compared() == 0 {
        suite.add_test_case(TestCase::new(
            "a cell was compared",
            TestCaseStatus::non_success(NonSuccessKind::Error),
        ));
    }
    Report::new("warpfleet compare")
        .add_test_suite(suite)
        .serialize(&mut out)
        .map_err(io::Error::other)?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_xml_cannot_hold_is_spelled_out_and_all_else_stays() {
        let text = "a\u{ffff}\u{fffe}\0\u{1b}[0m é\u{fffd}\u{10ffff}<&";
        assert_eq!(
            xml_text(text).as_str(),
            "a\\u{ffff}\\u{fffe}\\u{0}\\u{1b}[0m é\u{fffd}\u{10ffff}<&"
        );
    }
}
