//! Lists the names of PTX's instructions, directives and special registers, up to ISA 9.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use crate::MAX_OPERANDS;
use crate::error::ParseError;

/// Opcodes that accept the same numbers of operands.
struct OpcodeGroup {
    operand_counts: RangeInclusive<usize>,
    /// The names are separated by spaces, here and in the other lists of this file.
    opcodes: &'static str,
}

static OPCODE_GROUPS: [OpcodeGroup; 14] = [
    OpcodeGroup {
        operand_counts: 0..=0,
        opcodes: "brkpt exit griddepcontrol membar ret trap",
    },
    OpcodeGroup {
        operand_counts: 1..=1,
        opcodes: "activemask bra nanosleep pmevent setmaxnreg stackrestore stacksave",
    },
    OpcodeGroup {
        operand_counts: 2..=2,
        opcodes: "abs bfind brev brx clz cnot cos cvta ex2 isspacep lg2 mov neg not popc rcp \
                  rsqrt sin sqrt tanh testp",
    },
    OpcodeGroup {
        operand_counts: 2..=3,
        opcodes: "ldu vote",
    },
    OpcodeGroup {
        operand_counts: 2..=4,
        opcodes: "ld red st",
    },
    OpcodeGroup {
        operand_counts: 2..=6,
        opcodes: "cvt",
    },
    OpcodeGroup {
        operand_counts: 3..=3,
        opcodes: "add addc and bmsk copysign div mul mul24 or redux rem shl shr sub subc szext xor",
    },
    OpcodeGroup {
        operand_counts: 3..=4,
        opcodes: "match max min set setp",
    },
    OpcodeGroup {
        operand_counts: 3..=5,
        opcodes: "atom",
    },
    OpcodeGroup {
        operand_counts: 4..=4,
        opcodes: "bfe dp2a dp4a fma fns mad mad24 madc prmt sad selp shf slct",
    },
    OpcodeGroup {
        operand_counts: 4..=5,
        opcodes: "shfl",
    },
    OpcodeGroup {
        operand_counts: 5..=6,
        opcodes: "bfi lop3",
    },
    // These are the video instructions.
    OpcodeGroup {
        operand_counts: 3..=4,
        opcodes: "vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 \
                  vmax4 vmin vmin2 vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4",
    },
    // The parser does not check how many operands these have.
    OpcodeGroup {
        operand_counts: 0..=MAX_OPERANDS,
        opcodes: "alloca applypriority bar barrier call clusterlaunchcontrol cp createpolicy \
                  discard elect fence getctarank istypep ldmatrix mapa mbarrier mma movmatrix \
                  multimem prefetch prefetchu stmatrix suld suq sured sust tcgen05 tensormap tex \
                  tld4 txq wgmma wmma",
    },
];

const DIRECTIVES: &str = "\
    .address_size .alias .align .branchtargets .callprototype .calltargets .common .const .entry \
    .extern .file .func .global .loc .local .maxnreg .maxntid .minnctapersm .param .pragma .reg \
    .reqntid .section .shared .target .version .visible .weak";

const TYPES: &str = "\
    .pred .b8 .b16 .b32 .b64 .b128 .u8 .u16 .u32 .u64 .s8 .s16 .s32 .s64 .f16 .f16x2 .f32 .f64";

const SPECIAL_REGISTERS: &str = "\
    %tid %ntid %ctaid %nctaid %laneid %warpid %nwarpid %smid %nsmid %gridid %clock %clock_hi \
    %clock64 %lanemask_eq %lanemask_le %lanemask_lt %lanemask_ge %lanemask_gt %globaltimer \
    %globaltimer_lo %globaltimer_hi %total_smem_size %aggr_smem_size %dynamic_smem_size \
    %is_explicit_cluster %clusterid %nclusterid %cluster_ctaid %cluster_nctaid %cluster_ctarank \
    %cluster_nctarank %current_graph_exec";

static OPERAND_COUNTS: LazyLock<HashMap<&str, RangeInclusive<usize>>> = LazyLock::new(|| {
    let mut counts = HashMap::new();
    for group in &OPCODE_GROUPS {
        for opcode in group.opcodes.split(' ') {
            counts.insert(opcode, group.operand_counts.clone());
        }
    }
    counts
});

pub(crate) fn opcodes() -> impl Iterator<Item = &'static str> {
    OPERAND_COUNTS.keys().copied()
}

/// Returns how many operands `opcode` accepts, or `None` if PTX has no such instruction.
pub(crate) fn operand_counts(opcode: &str) -> Option<RangeInclusive<usize>> {
    OPERAND_COUNTS.get(opcode).cloned()
}

pub(crate) fn directives() -> impl Iterator<Item = &'static str> {
    DIRECTIVES.split(' ')
}

pub(crate) fn is_directive(word: &str) -> bool {
    directives().any(|directive| directive == word)
}

pub(crate) fn unknown_directive(line: usize, word: &str) -> ParseError {
    ParseError::unknown_name(line, "unknown directive", word, directives())
}

pub(crate) fn types() -> impl Iterator<Item = &'static str> {
    TYPES.split(' ')
}

/// Lists the special registers, except for numbered ones such as `%envreg3`.
pub(crate) fn special_registers<'a>() -> impl Iterator<Item = &'a str> {
    SPECIAL_REGISTERS.split(' ')
}

pub(crate) fn is_special_register(name: &str) -> bool {
    special_registers().any(|special| special == name)
        || has_digit_after_prefix(name, "%envreg")
        || has_digit_after_prefix(name, "%pm")
        || name.starts_with("%reserved_smem_offset")
}

fn has_digit_after_prefix(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix)
        .is_some_and(|rest| rest.starts_with(char::is_numeric))
}
