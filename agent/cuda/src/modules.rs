//! Modules stay loaded between cells, because compiling PTX takes longer than timing it.

use std::collections::HashMap;
use std::rc::Rc;

use warpfleet_model::{BlobId, Blobs, Launch};

use crate::driver::{Allocation, Module, Result, Span, Stream};

const KEPT: usize = 32;

pub struct Loaded {
    pub module: Rc<Module>,
    /// Each variable, and a copy of what it held when the module was loaded.
    initial: HashMap<String, (Span, Allocation)>,
}

/// The most recently used come last.
#[derive(Default)]
pub struct Modules(Vec<(BlobId, Rc<Loaded>)>);

impl Modules {
    pub fn for_launch(
        &mut self,
        launch: &Launch,
        blobs: &Blobs,
        stream: Stream,
    ) -> Result<HashMap<BlobId, Rc<Loaded>>> {
        let mut used = HashMap::new();
        for id in launch.calls().map(|call| call.module) {
            let loaded = match self.0.iter().position(|(known, _)| *known == id) {
                Some(index) => self.0.remove(index).1,
                None => Rc::new(Loaded::new(blobs.get(id)?, &launch.variables, stream)?),
            };
            self.0.push((id, loaded.clone()));
            used.insert(id, loaded);
        }
        self.0.drain(..self.0.len().saturating_sub(KEPT));
        Ok(used)
    }
}

impl Loaded {
    fn new(image: &[u8], variables: &[String], stream: Stream) -> Result<Self> {
        let (module, mut initial) = (Module::load(image)?, HashMap::new());
        for (name, span) in variables
            .iter()
            .filter_map(|name| Some((name, module.variable(name)?)))
        {
            let copy = Allocation::new(span.bytes)?;
            stream.copy(span, copy.span())?;
            initial.insert(name.clone(), (span, copy));
        }
        Ok(Self { module, initial })
    }

    /// So that nothing from an earlier launch can reach this one.
    pub fn reset(&self, stream: Stream) -> Result<()> {
        self.initial
            .values()
            .try_for_each(|(span, copy)| stream.copy(copy.span(), *span))
    }
}
