//! The page that lists the benchmarks, and the five questions that the built-in ones answer.

use maud::{Markup, Render, html};

use crate::html::{frame, url};
use crate::view::controls::{self, Choice};
use crate::view::{Page, View};

struct Question {
    benchmark: &'static str,
    text: &'static str,
    /// The query string of the chart that answers the question. It names the built-in benchmark's
    /// axes.
    options: &'static str,
}

const QUESTIONS: [Question; 5] = [
    Question {
        benchmark: "pitch",
        text: "Why did aligning the rows make it slower?",
        options: "x=pitch&values=relative&scale=linear&axis.blocks=8",
    },
    Question {
        benchmark: "bank-conflicts",
        text: "Why do 32-way conflicts cost only 4×?",
        options: "x=degree&values=relative&scale=log",
    },
    Question {
        benchmark: "shuffle",
        text: "Why 16 results per clock and SM, where the guide says 32?",
        options: "x=operands&metric=results_per_clock_and_sm&scale=linear&axis.width=32&axis.value_bytes=4",
    },
    Question {
        benchmark: "uniform-work",
        text: "Should every thread compute the common value, or one?",
        options: "x=who&values=relative&scale=log",
    },
    Question {
        benchmark: "gather",
        text: "Why did moving half of my loads to shared memory gain nothing?",
        options: "x=table&values=relative&scale=linear&axis.blocks=256&axis.in_flight=1",
    },
];

/// The question that the chart at this address answers, if it answers one.
pub fn answered_by(view: &View, benchmark: &str) -> Option<&'static str> {
    let url = view.url();
    let question = QUESTIONS
        .iter()
        .find(|question| question.benchmark == benchmark && url.contains(question.options))?;
    Some(question.text)
}

/// `benchmarks` are the names of those that have results.
pub fn index_page(benchmarks: &[String]) -> Page {
    let mut links = Vec::new();
    for name in benchmarks {
        links.push(Choice {
            label: name.render(),
            url: url::with_query("/architectures", [("benchmark", name.as_str())]),
            is_chosen: false,
        });
    }

    let mut not_yet_run = Vec::new();
    for question in &QUESTIONS {
        if !benchmarks.iter().any(|name| name == question.benchmark) {
            not_yet_run.push(question.benchmark);
        }
    }

    let body = html! {
        h1 { "Across architectures" }
        p.lead { "One benchmark along one axis, with a line for each GPU and profile." }
        (controls::choices("Benchmark", &links))
        (question_list(&not_yet_run))
        @if !not_yet_run.is_empty() {
            (frame::hint(
                "A question becomes a picture once its benchmark has run. That needs no GPU:",
                &format!("warpfleet run {}", not_yet_run.join(" ")),
            ))
        }
    };
    Page::new("Across architectures", body)
}

fn question_list(not_yet_run: &[&str]) -> Markup {
    html! {
        h2 { "Five questions" }
        ul.questions {
            @for Question { benchmark, text, options } in &QUESTIONS {
                li {
                    @if not_yet_run.contains(benchmark) {
                        (text)
                    } @else {
                        a href={ "/architectures?benchmark=" (benchmark) "&" (options) } { (text) }
                    }
                    " " code { (benchmark) }
                }
            }
        }
    }
}
