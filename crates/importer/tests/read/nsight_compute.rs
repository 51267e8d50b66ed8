//! Tests of Nsight Compute's CSV pages.

use insta::assert_snapshot;

use crate::output::rows;
use crate::{check, import};

const TARGET: &str = "--target=gpu:t4";

pub const DETAILS: &str = r#"==PROF== Connected to process 7 (/tmp/k)
"ID","Process ID","Process Name","Kernel Name","Block Size","Grid Size","Device","CC","Metric Name","Metric Unit","Metric Value","Rule Name"
"0","7","k","void scale<float, 2>(T1 *)","(32, 8, 1)","(1024, 1, 1)","0","7.5","Elapsed Cycles","cycle","3,008",
"0","7","k","void scale<float, 2>(T1 *)","(32, 8, 1)","(1024, 1, 1)","0","7.5","Duration","ns","4,672",
"0","7","k","void scale<float, 2>(T1 *)","(32, 8, 1)","(1024, 1, 1)","0","7.5","gpu__time_duration.sum","ns","4,672",
"0","7","k","void scale<float, 2>(T1 *)","(32, 8, 1)","(1024, 1, 1)","0","7.5","","","","SOLBottleneck"
"1","7","k","void scale<float, 2>(T1 *)","(32, 8, 1)","(1024, 1, 1)","0","7.5","Duration","ns","4,800",
"2","7","k","void scale<float, 2>(T1 *)","(32, 8, 1)","(4096, 1, 1)","0","7.5","Duration","ns","3,031,456",
==PROF== Disconnected from process 7
"#;

pub const RAW: &str = r#""ID","Process ID","Process Name","Kernel Name","Block Size","Grid Size","Device","CC","device__attribute_display_name","gpu__time_duration.sum"
"","","","","","","","","","ms"
"0","7","k","void scale<float, 2>(T1 *)","(32, 8, 1)","(1024, 1, 1)","0","7.5","T4","0.004672"
"1","7","k","void scale<float, 2>(T1 *)","(32, 8, 1)","(1024, 1, 1)","0","7.5","T4","0.004800"
"2","7","k","void scale<float, 2>(T1 *)","(32, 8, 1)","(4096, 1, 1)","0","7.5","T4","3.031456"
"#;

const SHORT_HEADER: &str =
    "ID,Process ID,Kernel Name,Grid Size,CC,Metric Name,Metric Unit,Metric Value";

#[test]
fn both_pages_give_the_median_of_each_kernel_and_size() {
    let imported = import(DETAILS, TARGET);
    assert_snapshot!(imported, @r#"
    scale<float, 2>(T1 *) grid=1024 block="32x8" on gpu:t4 by nsight-compute: 4736 ns [device: 0] [executable: k] [statistic: median]
    scale<float, 2>(T1 *) grid=4096 block="32x8" on gpu:t4 by nsight-compute: 3031456 ns [device: 0] [executable: k] [statistic: median]
    note: 1 kernel call had the kernel, grid and block of an earlier one; their median is kept
    "#);
    check(RAW, "", &imported);
    assert_snapshot!(rows(RAW), @r#"
    scale<float, 2>(T1 *) {"grid":1024,"block":"32x8"} nsight-compute 4736
    scale<float, 2>(T1 *) {"grid":4096,"block":"32x8"} nsight-compute 3031456
    "#);
}

#[test]
fn each_row_of_the_details_has_its_own_unit() {
    let file = format!(
        "{SHORT_HEADER}\n0,7,a,1,9.0,Duration,usecond,1.54\n1,7,b,1,9.0,Duration (gpu__time_duration.sum),ms,\"1,203.50\"\n2,7,c,1,9.0,Duration,,n/a"
    );
    assert_snapshot!(import(file, TARGET), @"
    a grid=1 on gpu:t4 by nsight-compute: 1540 ns [statistic: median]
    b grid=1 on gpu:t4 by nsight-compute: 1203500000 ns [statistic: median]
    note: 1 duration had three digits or fewer; ncu's --print-units base gives all
    note: 1 kernel call left out: without a duration
    ");
}

#[test]
fn a_point_in_a_number_of_nanoseconds_separates_thousands() {
    let file = format!("{SHORT_HEADER}\n0,7,a,1,9.0,Duration,ns,117.344");
    assert_snapshot!(import(file, TARGET), @"a grid=1 on gpu:t4 by nsight-compute: 117344 ns [statistic: median]");
}

#[test]
fn an_old_version_has_a_date_and_gives_the_sizes_as_metrics() {
    let file = r#""ID","Process ID","Kernel Name","Kernel Time","Metric Name","Metric Unit","Metric Value"
"0","7","step(int)","2020-May-29 12:02:46","Duration","nsecond","5,000"
"0","7","step(int)","2020-May-29 12:02:46","Grid Size","","1,024"
"1","7","step(int)","2020-May-29 12:02:47","Duration","nsecond","6,000"
"1","7","step(int)","2020-May-29 12:02:47","Grid Size","","1,024""#;
    assert_snapshot!(import(file, TARGET), @"
    step(int) grid=1024 on gpu:t4 by nsight-compute: 5500 ns at 2020-05-29T12:02:46Z [statistic: median]
    note: 1 time without a zone read as UTC; --time-zone names another
    note: 1 kernel call had the kernel, grid and block of an earlier one; their median is kept
    ");
}

#[test]
fn a_summary_gives_its_average() {
    let file = "Process ID,Kernel Name,Grid Size,Invocations,Metric Name,Metric Unit,Minimum,Maximum,Average\n\
                7,a,8,3,Duration,us,14.51,14.64,14.55";
    assert_snapshot!(import(file, TARGET), @"a grid=8 on gpu:t4 by nsight-compute: 14550 ns [statistic: mean]");
}

#[test]
fn any_number_of_profiler_lines_may_precede_the_header() {
    let log = "==PROF== Profiling \"scale\": 0%....100% - 1 pass\n".repeat(500);
    check(log + DETAILS, TARGET, &import(DETAILS, TARGET));
}

#[test]
fn long_names_are_shortened_and_stay_distinct() {
    let start = "é".repeat(2000);
    let file = format!(
        "{SHORT_HEADER}\n0,7,{start}a,1,9.0,Duration,ns,5\n1,7,{start}b,1,9.0,Duration,ns,900"
    );
    assert_eq!(rows(&file).lines().count(), 2);
}

#[test]
fn what_cannot_be_read_right_is_refused() {
    let cut_in_a_number = &DETAILS[..DETAILS.find("1,456").unwrap()];
    assert_snapshot!(import(cut_in_a_number, TARGET), @"error: line 8: this row is cut short, or is not Nsight Compute's; its --log-file keeps the program's output apart");

    let no_duration = format!("{SHORT_HEADER}\n0,7,a,1,9.0,Elapsed Cycles,cycle,5");
    assert_snapshot!(import(no_duration, TARGET), @"error: line 1: Nsight Compute did not collect the kernels' durations; run it with --metrics gpu__time_duration.sum");

    let two_models =
        format!("{SHORT_HEADER}\n0,7,a,1,9.0,Duration,ns,5\n1,7,a,1,8.0,Duration,ns,9");
    assert_snapshot!(import(two_models, TARGET), @"error: the kernels ran on GPUs of several models; ncu's --page raw names each");

    let no_units: Vec<&str> = RAW
        .lines()
        .filter(|line| !line.contains("\"ms\""))
        .collect();
    assert_snapshot!(import(no_units.join("\n"), ""), @"error: line 2: the unit of '0.004672': '' is not ns, us, ms or s");
}
