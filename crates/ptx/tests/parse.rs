//! Tests what the parser accepts, what it rejects, and that no input makes it panic.

use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpfleet_ptx::{Function, MAX_SOURCE_BYTES, Operand, SourceLine, Space, Symbol, parse};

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

fn scale_kernel(source: &str) -> Function {
    let module = parse(source).expect("the source is valid");
    module.kernel("scale").expect("the kernel exists").clone()
}

/// Returns the error for a kernel whose body starts on line 4, after `%r<3>` has been declared.
fn error_in_body(body: &str) -> String {
    let source = format!(".version 7.8\n.target sm_52\n.entry k() {{ .reg .b32 %r<3>;\n{body}\n}}");
    parse(&source).expect_err("the body is invalid").to_string()
}

#[test]
fn a_signature_gives_parameters_and_launch_bounds() {
    assert_eq!(parse(SAMPLE).unwrap().kernels().count(), 1);

    let kernel = scale_kernel(SAMPLE);
    assert_eq!(kernel.max_block, Some([128, 2, 1]));

    let [data, pair, by] = &kernel.parameters[..] else {
        panic!("{:?}", kernel.parameters)
    };
    assert_eq!(data.bytes(), 8);
    assert_eq!(data.alignment, 8);
    assert!(!data.is_array());

    assert_eq!(pair.bytes(), 16);
    assert_eq!(pair.alignment, 8);
    assert!(pair.is_array());

    assert_eq!(by.bytes(), 4);
    assert_eq!(by.alignment, 4);
    assert!(!by.is_array());
}

#[test]
fn variables_have_sizes_and_initial_values() {
    let module = parse(SAMPLE).unwrap();
    let [table, pointer, dynamic] = &module.variables[..] else {
        panic!("{:?}", module.variables)
    };

    let table_bytes = [1.5f32, 0.0, 2.0, -2.0].map(f32::to_le_bytes).concat();
    assert_eq!(table.initial_bytes, table_bytes);

    assert_eq!(pointer.relocations[0].symbol, "table");
    assert_eq!(pointer.relocations[0].offset, 4);

    assert_eq!(dynamic.space, Space::Shared);
    assert_eq!(dynamic.bytes(), 0);
}

#[test]
fn names_resolve_in_their_own_scopes() {
    let kernel = scale_kernel(SAMPLE);
    assert_eq!(kernel.labels, [1, 7, 4]);

    let registers = kernel.registers.iter();
    let named_r1 = registers.filter(|register| register.name == "%r1");
    assert_eq!(named_r1.count(), 2);
}

#[test]
fn operands_have_their_offsets_and_values() {
    let instructions = scale_kernel(SAMPLE).instructions;

    let from_register = Operand::Address(Box::new(Operand::Register(1)), -8);
    assert_eq!(instructions[0].operands[1], from_register);

    assert_eq!(instructions[1].operands[2], Operand::Integer(9));

    let pair = Operand::Symbol(Symbol::Parameter(1), 0);
    let from_parameter = Operand::Address(Box::new(pair), 4);
    assert_eq!(instructions[6].operands[1], from_parameter);
}

#[test]
fn inlined_code_knows_its_innermost_line_in_the_kernels_file() {
    let kernel = scale_kernel(SAMPLE);
    let load = &kernel.instructions[0];
    assert_eq!(load.line, 15);
    assert_eq!(load.source, Some(SourceLine { file: 2, line: 9 }));
    assert_eq!(load.inlined_at, Some(SourceLine { file: 1, line: 20 }));

    // Move the middle call of the chain into the kernel's file.
    let kernel = scale_kernel(&SAMPLE.replace("2 7 1", "1 7 1"));
    let load = &kernel.instructions[0];
    assert_eq!(load.inlined_at, Some(SourceLine { file: 1, line: 7 }));
}

#[test]
fn a_byte_order_mark_crlf_and_a_nul_change_nothing() {
    let with_crlf = SAMPLE.replace('\n', "\r\n");
    let source = format!("\u{feff}{with_crlf}\0");
    assert_eq!(parse(&source).unwrap(), parse(SAMPLE).unwrap());
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    assert_snapshot!(
        error_in_body("mvo.b32 %r1, 1;"),
        @"line 4: unknown instruction `mvo`; did you mean `mov`?"
    );
    assert_snapshot!(
        error_in_body(".shard .b8 x;"),
        @"line 4: unknown directive `.shard`; did you mean `.shared`?"
    );
    assert_snapshot!(
        error_in_body("mov.b32 %r1, %tdi.x;"),
        @"line 4: undeclared register `%tdi`; did you mean `%tid`?"
    );
    assert_snapshot!(
        error_in_body("top: bra tpo;"),
        @"line 4: undeclared label or name `tpo`; did you mean `top`?"
    );
}

#[test]
fn an_error_gives_its_line_and_cause() {
    assert_snapshot!(
        error_in_body("add.s32 %r1, 1;"),
        @"line 4: `add.s32` takes 3 operands, not 2"
    );
    assert_snapshot!(
        error_in_body("mov.b32 %r1, 1 ret;"),
        @"line 4: expected `,` or `;`, found `ret`"
    );
    assert_snapshot!(
        error_in_body("mov.b32 %r3, 1;"),
        @"line 4: undeclared register `%r3`; `%r<3>` declares only the numbers below 3"
    );
    assert_snapshot!(
        error_in_body("mov.b32 %r1, 1 / 0;"),
        @"line 4: `/` cannot be applied to these constants"
    );
}

#[test]
fn a_file_cut_inside_a_kernel_is_rejected() {
    let kernel_start = SAMPLE.find(".visible").unwrap();
    let closing_brace = SAMPLE.find("}\n.file").unwrap();

    for end in kernel_start + 1..closing_brace {
        let source = &SAMPLE[..end];
        assert!(parse(source).is_err(), "{source}");
    }
}

#[test]
fn the_source_and_its_initial_values_have_size_limits() {
    let long_source = " ".repeat(MAX_SOURCE_BYTES + 1);
    assert_snapshot!(
        parse(&long_source).unwrap_err(),
        @"line 1: the PTX is larger than the limit of 32 MiB"
    );

    let padded_arrays = ".local .b8 a[1][20000000] = {{}};".repeat(1000);
    assert_snapshot!(
        error_in_body(&padded_arrays),
        @"line 4: the initial values of `a` are too large"
    );
}

#[test]
fn nesting_has_a_limit() {
    let block_error = error_in_body(&"{".repeat(100_000));
    assert_snapshot!(block_error, @"line 4: nested more than 64 deep");

    for opening in ["{", "(", "-", "["] {
        let operand = opening.repeat(100_000);
        let operand_error = error_in_body(&format!("mov.b32 %r1, {operand}"));
        assert_eq!(operand_error, block_error);
    }
}

/// Replaces some characters of the sample.
#[derive(Debug)]
struct Edit {
    start: usize,
    removed_chars: usize,
    inserted: String,
}

prop_compose! {
    fn any_edit()(
        start in 0..SAMPLE.len(),
        removed_chars in 0..12usize,
        inserted in "[ -~\né]{0,3}|[0-9]{8,22}",
    ) -> Edit {
        Edit { start, removed_chars, inserted }
    }
}

fn edited_sample(edits: &[Edit]) -> String {
    let mut chars: Vec<char> = SAMPLE.chars().collect();
    for edit in edits {
        let start = edit.start.min(chars.len());
        let end = (edit.start + edit.removed_chars).min(chars.len());
        chars.splice(start..end, edit.inserted.chars());
    }
    String::from_iter(chars)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_ptx_parses_or_names_one_of_its_lines(
        edits in prop::collection::vec(any_edit(), 1..4),
    ) {
        let source = edited_sample(&edits);
        if let Err(error) = parse(&source) {
            let lines = 1..=source.lines().count();
            prop_assert!(lines.contains(&error.line), "{error}");
        }
    }
}
