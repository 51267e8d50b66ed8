//! The options that choose what a sweep shows: read from the address, and set by controls.

use indexmap::IndexSet;
use maud::{Markup, html};
use warpfleet_model::{Metric, Presentation};

use crate::chart::{Scaling, ValueMode};
use crate::parts::sweep::{Settings, Sweep};
use crate::problem::Problem;
use crate::view::{OptionValue, View, controls};

/// What the option `axis.NAME` asks for.
#[derive(Clone, Copy)]
enum AxisChoice<'a> {
    /// All of the axis's values stand side by side.
    Each,
    HeldAt(&'a str),
}

impl OptionValue for AxisChoice<'_> {
    fn text(&self) -> &str {
        match self {
            Self::Each => "*",
            Self::HeldAt(value) => value,
        }
    }

    fn label(&self) -> &str {
        match self {
            Self::Each => "each",
            Self::HeldAt(value) => value,
        }
    }
}

impl OptionValue for Metric {
    fn text(&self) -> &str {
        self.name()
    }

    fn label(&self) -> &str {
        self.title()
    }
}

fn axis_option(axis: &str) -> String {
    format!("axis.{axis}")
}

fn axis_choices<'a>(sweep: &'a Sweep<'_>, axis: &str) -> Vec<AxisChoice<'a>> {
    let mut choices = vec![AxisChoice::Each];
    for value in &sweep.axes[axis] {
        choices.push(AxisChoice::HeldAt(value));
    }
    choices
}

pub fn read_metric(view: &View) -> Result<Metric, Problem> {
    match view.option("metric") {
        Some(name) => name.parse::<Metric>().map_err(Problem::bad_request),
        None => Ok(Metric::TIME),
    }
}

/// The option of an axis that the run did not vary is ignored, so that a shared address suits any
/// run of its benchmark.
pub fn read_settings<'a>(
    view: &View,
    sweep: &Sweep<'a>,
    metric: Metric,
) -> Result<Settings<'a>, Problem> {
    let x_axis = if view.option("x").is_some() {
        let axes: Vec<&str> = sweep.axes.keys().copied().collect();
        Some(view.choice("x", &axes)?)
    } else {
        sweep.longest_axis()
    };

    let mut settings = sweep.settings_along(x_axis, metric);
    for (axis, held) in &mut settings.other_axes {
        let choice = view.choice(&axis_option(axis), &axis_choices(sweep, axis))?;
        if let AxisChoice::HeldAt(value) = choice {
            *held = Some(value.into());
        }
    }
    settings.value_mode = ValueMode::of(view)?;
    settings.scaling = Scaling::of(view, Scaling::Logarithmic)?;

    sweep.narrow_to_fit(&mut settings, |axis| {
        view.option(&axis_option(axis)).is_none()
    });
    Ok(settings)
}

pub fn controls(
    view: &View,
    sweep: &Sweep<'_>,
    settings: &Settings<'_>,
    benchmark: &Presentation,
) -> Markup {
    let x_axis = settings.x_axis.unwrap_or_default();

    let mut metrics = IndexSet::from([Metric::TIME]);
    metrics.extend(&benchmark.show);
    metrics.insert(settings.metric);
    let metrics: Vec<Metric> = metrics.into_iter().collect();

    html! {
        (controls::switch(view, "Along", "x", x_axis, &sweep.varying_axes()))
        @for (axis, held) in &settings.other_axes {
            @let chosen = held.as_deref().map_or(AxisChoice::Each, AxisChoice::HeldAt);
            (controls::switch(view, axis, &axis_option(axis), chosen, &axis_choices(sweep, axis)))
        }
        (settings.value_mode.control(view))
        (settings.scaling.control(view))
        (controls::switch(view, "Figure", "metric", settings.metric, &metrics))
    }
}
