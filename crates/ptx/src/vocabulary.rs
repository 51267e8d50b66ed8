//! The names of PTX's instructions, directives and special registers, up to ISA 9.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use crate::MAX_OPERANDS;

/// The fewest and the most operands, and the opcodes that take that many.
const OPCODES: [(usize, usize, &str); 14] = [
    (0, 0, "brkpt exit griddepcontrol membar ret trap"),
    (
        1,
        1,
        "activemask bra nanosleep pmevent setmaxnreg stackrestore stacksave",
    ),
    (
        2,
        2,
        "abs bfind brev brx clz cnot cos cvta ex2 isspacep lg2 mov neg not popc rcp rsqrt sin sqrt tanh testp",
    ),
    (2, 3, "ldu vote"),
    (2, 4, "ld red st"),
    (2, 6, "cvt"),
    (
        3,
        3,
        "add addc and bmsk copysign div mul mul24 or redux rem shl shr sub subc szext xor",
    ),
    (3, 4, "match max min set setp"),
    (3, 5, "atom"),
    (
        4,
        4,
        "bfe dp2a dp4a fma fns mad mad24 madc prmt sad selp shf slct",
    ),
    (4, 5, "shfl"),
    (5, 6, "bfi lop3"),
    (
        3,
        4,
        "vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vset vset2 \
         vset4 vshl vshr vsub vsub2 vsub4",
    ),
    (
        0,
        MAX_OPERANDS,
        "alloca applypriority bar barrier call clusterlaunchcontrol cp createpolicy discard elect fence getctarank \
         istypep ldmatrix mapa mbarrier mma movmatrix multimem prefetch prefetchu stmatrix suld suq sured sust tcgen05 \
         tensormap tex tld4 txq wgmma wmma",
    ),
];

static OPERAND_COUNTS: LazyLock<HashMap<&str, RangeInclusive<usize>>> = LazyLock::new(|| {
    let entries = |(fewest, most, names): (_, _, &'static str)| {
        names.split(' ').map(move |name| (name, fewest..=most))
    };
    OPCODES.into_iter().flat_map(entries).collect()
});

pub(crate) fn opcodes() -> impl Iterator<Item = &'static str> {
    OPCODES
        .into_iter()
        .flat_map(|(_, _, names)| names.split(' '))
}

pub(crate) fn operand_counts(opcode: &str) -> Option<RangeInclusive<usize>> {
    OPERAND_COUNTS.get(opcode).cloned()
}

pub(crate) fn directives() -> impl Iterator<Item = &'static str> {
    ".address_size .alias .align .branchtargets .callprototype .calltargets .common .const .entry .extern .file .func \
     .global .loc .local .maxnreg .maxntid .minnctapersm .param .pragma .reg .reqntid .section .shared .target \
     .version .visible .weak"
        .split(' ')
}

pub(crate) fn types() -> impl Iterator<Item = &'static str> {
    ".pred .b8 .b16 .b32 .b64 .b128 .u8 .u16 .u32 .u64 .s8 .s16 .s32 .s64 .f16 .f16x2 .f32 .f64"
        .split(' ')
}

pub(crate) fn special_registers() -> impl Iterator<Item = &'static str> {
    "%tid %ntid %ctaid %nctaid %laneid %warpid %nwarpid %smid %nsmid %gridid %clock %clock_hi %clock64 %lanemask_eq \
     %lanemask_le %lanemask_lt %lanemask_ge %lanemask_gt %globaltimer %globaltimer_lo %globaltimer_hi %total_smem_size \
     %aggr_smem_size %dynamic_smem_size %is_explicit_cluster %clusterid %nclusterid %cluster_ctaid %cluster_nctaid \
     %cluster_ctarank %cluster_nctarank %current_graph_exec"
        .split(' ')
}

pub(crate) fn is_special_register(name: &str) -> bool {
    let is_numbered = |prefix| {
        name.strip_prefix(prefix)
            .is_some_and(|rest: &str| rest.starts_with(char::is_numeric))
    };
    special_registers().any(|special| special == name)
        || is_numbered("%envreg")
        || is_numbered("%pm")
        || name.starts_with("%reserved_smem_offset")
}
