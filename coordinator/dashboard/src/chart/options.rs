//! The options by which a reader changes a chart's y axis, and their controls.

use maud::Markup;

use crate::problem::Problem;
use crate::view::{OptionValue, View, controls};

#[derive(Clone, Copy, PartialEq)]
pub enum ValueMode {
    Absolute,
    /// Each value is divided by the first one of its line, or of its group in a sweep.
    Relative,
}

impl ValueMode {
    const ALL: [Self; 2] = [Self::Absolute, Self::Relative];

    pub fn of(view: &View) -> Result<Self, Problem> {
        view.choice("values", &Self::ALL)
    }

    pub fn control(self, view: &View) -> Markup {
        controls::switch(view, "Values", "values", self, &Self::ALL)
    }
}

impl OptionValue for ValueMode {
    fn text(&self) -> &str {
        match self {
            Self::Absolute => "absolute",
            Self::Relative => "relative",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scaling {
    Linear,
    Logarithmic,
}

impl Scaling {
    pub fn of(view: &View, default: Self) -> Result<Self, Problem> {
        let other = match default {
            Self::Linear => Self::Logarithmic,
            Self::Logarithmic => Self::Linear,
        };
        view.choice("scale", &[default, other])
    }

    pub fn control(self, view: &View) -> Markup {
        controls::switch(
            view,
            "Scale",
            "scale",
            self,
            &[Self::Linear, Self::Logarithmic],
        )
    }
}

impl OptionValue for Scaling {
    fn text(&self) -> &str {
        match self {
            Self::Linear => "linear",
            Self::Logarithmic => "log",
        }
    }

    fn label(&self) -> &str {
        match self {
            Self::Linear => "linear",
            Self::Logarithmic => "logarithmic",
        }
    }
}
