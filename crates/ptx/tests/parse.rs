//! What the parser accepts, what it refuses, and that no input makes it panic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpfleet_ptx::{MAX_SOURCE_BYTES, Operand, SourceLine, Space, Symbol, parse};

const SAMPLE: &str = r#".version 8.0
.target sm_80, debug
.address_size 64
.extern .func (.param .b32 status) vprintf (.param .b64 format, .param .b64 values);
.const .align 4 .f32 table[2][2] = {{1.5}, {0f40000000, -2}};
.global .attribute(.managed) .u64 pointer = generic(table) + 4;
.extern .shared .align 16 .b8 dynamic[];
.visible .entry scale(.param .u64 .ptr.global.align 1 data, .param .align 8 .b8 pair[16], .param .f32 by)
.maxntid 128, 2
{
    .reg .pred %p<2>; .reg .b32 %r<4>; .reg .b64 %rd<2>;
    .loc 1 20 3
    .loc 2 7 1, function_name $L__name+2, inlined_at 1 20 3
    .loc 2 9 1, function_name $L__name, inlined_at 2 7 1
    ld.global.L2::128B.v2.b32 {%r1, _}, [%rd1+-8];
    { .reg .b32 %r1; again: shfl.sync.up.b32 %r1|%p1, %tid.x, (1 << 3) + 1, 0x0, -1; @!%p1 bra again; bra done; }
    { again: tex.2d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%rd1, {%r1, %r2}]; bra again; }
    ld.param.u32 %r2, [pair+4]; /* a comment */
done:
    ret;
}
.file 1 "scale.cu", 0, 0
.section .debug_str { $L__name: .b8 95, 0 }
"#;

fn refusal(body: &str) -> String {
    let source = format!(".version 7.8\n.target sm_52\n.entry k() {{ .reg .b32 %r<3>;\n{body}\n}}");
    parse(&source).expect_err("it is broken").to_string()
}

#[test]
fn declarations_have_sizes_and_initial_values() {
    let module = parse(SAMPLE).unwrap();
    assert_eq!(module.kernels().count(), 1);
    let kernel = module.kernel("scale").unwrap();
    let parameters: Vec<_> = kernel
        .parameters
        .iter()
        .map(|p| (p.bytes(), p.alignment, p.is_array()))
        .collect();
    assert_eq!(parameters, [(8, 8, false), (16, 8, true), (4, 4, false)]);
    assert_eq!(kernel.max_block, Some([128, 2, 1]));
    let [table, pointer, dynamic] = &module.variables[..] else {
        panic!("{:?}", module.variables)
    };
    assert_eq!(
        table.initial_bytes,
        [1.5f32, 0.0, 2.0, -2.0].map(f32::to_le_bytes).concat()
    );
    assert_eq!(
        (
            pointer.relocations[0].symbol.as_str(),
            pointer.relocations[0].offset
        ),
        ("table", 4)
    );
    assert_eq!((dynamic.space, dynamic.bytes()), (Space::Shared, 0));
}

#[test]
fn names_resolve_in_their_own_braces() {
    let module = parse(SAMPLE).unwrap();
    let kernel = module.kernel("scale").unwrap();
    assert_eq!(kernel.labels, [1, 7, 4]);
    assert_eq!(
        kernel
            .registers
            .iter()
            .filter(|register| register.name == "%r1")
            .count(),
        2
    );
    assert_eq!(
        kernel.instructions[0].operands[1],
        Operand::Address(Box::new(Operand::Register(1)), -8)
    );
    assert_eq!(kernel.instructions[1].operands[2], Operand::Integer(9));
    let pair = Operand::Symbol(Symbol::Parameter(1), 0);
    assert_eq!(
        kernel.instructions[6].operands[1],
        Operand::Address(Box::new(pair), 4)
    );
}

#[test]
fn inlined_code_knows_its_innermost_line_in_the_kernels_file() {
    let module = parse(SAMPLE).unwrap();
    let load = &module.kernel("scale").unwrap().instructions[0];
    assert_eq!(
        (load.line, load.source),
        (15, Some(SourceLine { file: 2, line: 9 }))
    );
    assert_eq!(load.inlined_at, Some(SourceLine { file: 1, line: 20 }));

    let module = parse(&SAMPLE.replace("2 7 1", "1 7 1")).unwrap();
    assert_eq!(
        module.kernel("scale").unwrap().instructions[0].inlined_at,
        Some(SourceLine { file: 1, line: 7 })
    );
}

#[test]
fn a_byte_order_mark_crlf_and_a_nul_change_nothing() {
    assert_eq!(
        parse(&format!("\u{feff}{}\0", SAMPLE.replace('\n', "\r\n"))).unwrap(),
        parse(SAMPLE).unwrap()
    );
}

#[test]
fn refusals_give_line_cause_and_fix() {
    assert_eq!(
        refusal("mvo.b32 %r1, 1;"),
        "line 4: unknown instruction `mvo`; did you mean `mov`?"
    );
    assert_eq!(
        refusal(".shard .b8 x;"),
        "line 4: unknown directive `.shard`; did you mean `.shared`?"
    );
    assert_eq!(
        refusal("mov.b32 %r1, %tdi.x;"),
        "line 4: undeclared register `%tdi`; did you mean `%tid`?"
    );
    assert_eq!(
        refusal("top: bra tpo;"),
        "line 4: undeclared label or name `tpo`; did you mean `top`?"
    );
    assert_eq!(
        refusal("add.s32 %r1, 1;"),
        "line 4: `add.s32` takes 3 operands, not 2"
    );
    assert_eq!(
        refusal("mov.b32 %r1, 1 ret;"),
        "line 4: expected `,` or `;`, found `ret`"
    );
    assert!(refusal("mov.b32 %r3, 1;").ends_with("`%r<3>` declares only the numbers below 3"));
    assert!(refusal("mov.b32 %r1, 1 / 0;").contains("`/` cannot be applied"));
}

#[test]
fn a_file_cut_inside_a_kernel_is_refused() {
    for end in SAMPLE.find(".visible").unwrap() + 1..SAMPLE.find("}\n.file").unwrap() {
        assert!(parse(&SAMPLE[..end]).is_err(), "{}", &SAMPLE[..end]);
    }
}

#[test]
fn size_and_nesting_have_limits() {
    assert!(
        parse(&" ".repeat(MAX_SOURCE_BYTES + 1))
            .unwrap_err()
            .message
            .contains("32 MiB")
    );
    for opening in ["{", "(", "-", "["] {
        assert!(
            refusal(&format!("mov.b32 %r1, {}", opening.repeat(100_000)))
                .contains("nested more than 64")
        );
    }
    assert!(refusal(&".local .b8 a[1][20000000] = {{}};".repeat(1000)).contains("too large"));
    assert!(refusal(&"{".repeat(100_000)).contains("nested more than 64"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_ptx_parses_or_names_one_of_its_lines(
        edits in prop::collection::vec((0..SAMPLE.len(), 0..12usize, "[ -~\né]{0,3}|[0-9]{8,22}"), 1..4),
    ) {
        let mut text: Vec<char> = SAMPLE.chars().collect();
        for (at, removed, inserted) in edits {
            text.splice(at.min(text.len())..(at + removed).min(text.len()), inserted.chars());
        }
        let text = String::from_iter(text);
        if let Err(error) = parse(&text) {
            prop_assert!((1..=text.lines().count()).contains(&error.line), "{error}");
        }
    }
}
