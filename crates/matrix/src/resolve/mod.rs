//! Turns one cell of a kernel benchmark into a launch for one device.

mod argument;
mod buffer;
mod call;
mod check;
mod fill;
mod modules;
mod pointer;
mod steps;
mod tensor_map;
mod triton;

use std::collections::BTreeMap;

use warpfleet_model::{Cache, ElementType, Launch, Method};
use warpfleet_wording::not_among;

use self::modules::LoadedModule;
use crate::artifacts::Artifacts;
use crate::benchmark::{ArgumentSpec, Benchmark, Variant};
use crate::error::Result;
use crate::expression::{Scope, Template};
use crate::type_names::{ValueType, element_type};

/// Builds up a launch. Call `load_modules` first, then `resolve_calls`, and then `into_launch`.
pub(crate) struct Resolver<'a> {
    benchmark: &'a Benchmark,
    variant: &'a Variant,
    scope: &'a Scope<'a>,
    /// The cell's scope with the indices of the loops around the call that is being resolved.
    call_scope: Scope<'a>,
    artifacts: &'a dyn Artifacts,
    modules: Vec<LoadedModule>,
    launch: Launch,
    /// The description that each of the launch's buffers was made from.
    buffer_specs: Vec<&'a ArgumentSpec>,
    /// The buffers before this index have got the pointers that they hold.
    linked_buffers: usize,
    /// How many pointers and tensor maps the buffers hold.
    slot_count: usize,
    /// The buffers that loops swap, with the names under `swap`.
    swapped: BTreeMap<usize, &'a ArgumentSpec>,
}

impl<'a> Resolver<'a> {
    pub fn new(
        benchmark: &'a Benchmark,
        variant: &'a Variant,
        scope: &'a Scope<'a>,
        artifacts: &'a dyn Artifacts,
    ) -> Result<Self> {
        let mut timing = benchmark.timing;
        if let Some(sustain) = &benchmark.sustain {
            timing.sustain = sustain.of_cell(scope)?;
        }
        let launch = Launch {
            cache: resolve_cache(benchmark, scope)?,
            timing,
            ..Launch::default()
        };
        Ok(Self {
            benchmark,
            variant,
            scope,
            call_scope: scope.clone(),
            artifacts,
            modules: Vec::new(),
            launch,
            buffer_specs: Vec::new(),
            linked_buffers: 0,
            slot_count: 0,
            swapped: BTreeMap::new(),
        })
    }

    pub fn method(&self) -> Method {
        Method::of_kernel(&self.launch)
    }

    pub fn resolve_calls(&mut self) -> Result<()> {
        self.launch.variables = self.symbols().map(|symbol| symbol.name.clone()).collect();
        self.launch.setup = self.calls(&self.variant.setup)?;
        self.launch.timed = self.calls(&self.variant.timed)?;
        self.launch.spilled_bytes = self.most_spilled_bytes();

        let mut reference = Vec::new();
        if let Some(check) = &self.variant.check {
            reference = self.calls(&check.reference)?;
        }
        for constant in &self.benchmark.constants {
            self.add_constant(constant)?;
        }
        self.link_buffers()?;
        self.forbid_swaps_behind_pointers()?;

        if let Some(check) = &self.variant.check {
            self.launch.check = Some(self.check(check, reference)?);
        }
        Ok(())
    }

    pub fn into_launch(self) -> Launch {
        self.launch
    }

    fn value_type(&self, template: &Template) -> Result<ValueType> {
        let name = template.render(self.scope)?;
        ValueType::parse(&name).map_err(|message| template.at.error(message))
    }

    fn element_type(&self, template: &Template) -> Result<ElementType> {
        let name = template.render(self.scope)?;
        element_type(&name).map_err(|message| template.at.error(message))
    }
}

fn resolve_cache(benchmark: &Benchmark, scope: &Scope<'_>) -> Result<Cache> {
    let Some(template) = &benchmark.cache else {
        return Ok(Cache::default());
    };
    let name = template.render(scope)?;
    name.parse().map_err(|_| {
        template
            .at
            .error(not_among("cache", &name, ["cold", "warm"]))
    })
}
