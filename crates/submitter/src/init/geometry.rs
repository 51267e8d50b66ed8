//! Completes a launch's grid, block and sizes with guesses.

use super::arguments::Sizes;
use super::formula::{Formula, Number};
use super::kernel::{Argument, Declaration, Kernel, Launch};
use super::launches::MAX_ELEMENTS;

pub struct Geometry {
    pub grid: Vec<Formula>,
    pub block: Vec<Formula>,
    /// It is `None` if the kernel has no dynamic shared memory.
    pub shared_bytes: Option<Formula>,
    pub sizes: Sizes,
}

impl Geometry {
    /// Returns `None` if a size overflows.
    pub fn of(kernel: &Kernel, launch: &Launch, has_tensor_map: bool) -> Option<Self> {
        let origin = match launch.is_found {
            true => "the launch computes it in a way that cannot be followed",
            false => "no launch of the kernel was found",
        };
        let has_matrices = has_tensor_map
            || kernel.is_two_dimensional()
            || kernel
                .parameters
                .iter()
                .any(Declaration::is_named_like_a_side);
        let given_sizes = given_sizes(kernel, launch);
        let size = given_sizes
            .first()
            .filter(|_| !has_tensor_map)
            .cloned()
            .unwrap_or_else(|| {
                let usual = match has_matrices {
                    true => Formula::axis("n", 512, &[2048]),
                    false => Formula::axis("n", 1 << 20, &[1 << 24]),
                };
                let size = launch.size.clone().unwrap_or(usual);
                size.guessed("n", "it stands for the size of the work")
            });

        let block = launch
            .block
            .clone()
            .unwrap_or_else(|| guess_block(kernel, launch, origin));
        let threads = Formula::product(&block)?;
        let grid = match &launch.grid {
            Some(grid) => grid.clone(),
            None => guess_grid(kernel, launch, &size, &block, origin)?,
        };
        let shared_bytes = match &launch.shared_bytes {
            Some(bytes) => {
                Some(bytes.clone()).filter(|bytes| !bytes.is_constant || bytes.integer() != 0)
            }
            None if kernel.has_dynamic_shared || launch.is_found => Some(
                Formula::of(8)
                    .apply("*", &threads)?
                    .guessed("shared_bytes", origin),
            ),
            None => None,
        };

        let blocks = Formula::product(&grid)?;
        let length = if launch.is_found {
            guess_length(&given_sizes, blocks.apply("*", &threads)?)
        } else {
            Formula::product(vec![&size; if has_matrices { 2 } else { 1 }])?
        };
        let smallest = given_sizes.iter().min_by_key(|size| size.integer());
        let index_limit = smallest
            .unwrap_or(if launch.is_found { &length } else { &size })
            .clone();
        Some(Self {
            grid,
            block,
            shared_bytes,
            sizes: Sizes {
                size,
                length,
                index_limit,
                blocks,
            },
        })
    }
}

/// The launch's guessed sizes, and its known arguments that are named like sizes, each once.
fn given_sizes(kernel: &Kernel, launch: &Launch) -> Vec<Formula> {
    let mut sizes = launch.guessed_sizes();
    for (parameter, argument) in kernel.parameters.iter().zip(&launch.arguments) {
        if let Argument::Value(value) = argument
            && matches!(value.value, Number::Integer(2..))
            && parameter.is_named_like_a_size()
            && value.guesses.is_empty()
            && sizes
                .iter()
                .all(|known| known.to_string() != value.to_string())
        {
            sizes.push(value.clone());
        }
    }
    sizes
}

/// A buffer that is too long costs nothing, so it gets the product of the sizes, or an element for each thread.
fn guess_length(sizes: &[Formula], all_threads: Formula) -> Formula {
    let mut products = (1..=sizes.len())
        .rev()
        .filter_map(|count| Formula::product(&sizes[..count]));
    match products.find(|product| product.integer() <= 4 * MAX_ELEMENTS) {
        Some(product) if product.integer() >= all_threads.integer() => product,
        _ => all_threads,
    }
}

fn guess_block(kernel: &Kernel, launch: &Launch, origin: &str) -> Vec<Formula> {
    let reason = match launch.max_threads {
        Some(_) => "the kernel only sets a limit to its threads",
        None => origin,
    };
    let threads = match (kernel.has_two_dimensional_blocks, launch.max_threads) {
        (true, limit) => Formula::axis("threads", limit.unwrap_or(256).isqrt().min(16), &[]),
        (false, Some(limit)) => Formula::axis("threads", limit, &[]),
        (false, None) => Formula::axis("threads", 128, &[256]),
    };
    let dimensions = if kernel.has_two_dimensional_blocks {
        2
    } else {
        1
    };
    vec![threads.guessed("block", reason); dimensions]
}

fn guess_grid(
    kernel: &Kernel,
    launch: &Launch,
    size: &Formula,
    block: &[Formula],
    origin: &str,
) -> Option<Vec<Formula>> {
    let mut grid = vec![size.divided_by(block.first()?)?];
    if kernel.has_two_dimensional_grid {
        grid.push(size.divided_by(block.last()?)?);
    }
    // A grid must consist of whole clusters.
    for (position, blocks) in launch.cluster.iter().flatten().enumerate() {
        match grid.get_mut(position) {
            Some(length) => *length = length.divided_by(blocks)?.apply("*", blocks)?,
            None => grid.push(blocks.clone()),
        }
    }
    grid[0] = grid[0].clone().guessed("grid", origin);
    Some(grid)
}
