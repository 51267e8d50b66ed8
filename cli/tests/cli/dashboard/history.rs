//! What the pages say of a series whose past is untidy.

use serde_json::json;

use super::between;
use crate::harness::*;

#[test]
fn a_run_under_a_wrong_clock_folds_no_line_and_takes_no_change_of_another() {
    let home = home_with_walk();
    let night = format!("{TRACK_WALK} --axis blocks=200");
    home.succeed(&night);
    home.succeed(&night);
    home.sql(
        "UPDATE points SET other_date = '2999-01-01T00:00:00.000Z' WHERE number = (SELECT max(number) FROM points);
         UPDATE runs SET submitted_at = '2999-01-01T00:00:00.000Z' WHERE id = 2",
    );
    let site = Site::of_file(&home);
    assert_says(site.page("/"), "run 2 is dated in the future");
    assert_eq!(items(&site.table("/series/1", "results")).len(), 2);

    home.succeed(&night);
    home.remove_padding();
    home.succeed(&night);
    let points = &home.json("history")["history"];
    let has_change: Vec<bool> = items(points)
        .iter()
        .map(|point| point["change"].is_number())
        .collect();
    assert_eq!(has_change, [false, false, false, true]);

    let page = site.page("/series/1");
    let line = between(&page, "<polyline points=\"", "\"")[0];
    let xs: Vec<f64> = line
        .split_whitespace()
        .map(|pair| pair.split(',').next().unwrap().parse().unwrap())
        .collect();
    assert_eq!(xs.len(), 4);
    assert!(xs.is_sorted(), "{line}");
}

#[test]
fn a_change_names_its_alert_and_the_alert_what_is_left_of_it() {
    let home = home_with_walk().with("walk.ptx", &unpadded());
    let night = "run walk.toml --target emulated:gtx-480 --axis blocks=400 --track";
    for iterations in [100, 300, 200] {
        home.write("walk.ptx", &with_iterations(&unpadded(), iterations));
        home.commit();
        home.succeed(night);
    }

    let site = Site::of_file(&home);
    let newest_first = json!([[null, null], ["code", 1]]);
    for changes in [
        home.json("changes")["changes"].take(),
        site.table("/series/1", "changes"),
    ] {
        assert_eq!(pick(&changes, &["cause", "alert"]), newest_first);
    }

    let cell = &home.json("alerts show 1")["cells"][0];
    let left = number(&cell["now_ns"]) / number(&cell["before_ns"]) - 1.0;
    assert_within(left, 0.9..1.1);
    assert_says(
        on_one_line(&home.succeed("alerts show 1").stdout),
        "confirmed now",
    );
    assert_says(site.page("/alerts/1"), ">Now<");
    assert_eq!(site.table("/alerts", "alerts")[0]["change"], left);
}
