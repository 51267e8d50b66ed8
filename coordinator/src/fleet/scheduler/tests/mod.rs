//! Tests the scheduler's rules one at a time. The simulation tests them together.

mod fixture;

use std::collections::BTreeSet;

use uuid::Uuid;
use warpfleet_model::{AgentStanding, LeaseId, Priority, RunId};
use warpfleet_proto::PROGRAM_FEATURE;
use warpfleet_store::leases::StoredLease;

use self::fixture::{
    A, B, Fixture, TIMEOUT, any_card, card_of, cell, holding, queue, tracked, untracked,
};
use super::leases::Expired;
use super::{AttemptResult, Heartbeat, LostLease, Obstacle, Queue, UnknownAgent};

#[test]
fn cells_go_out_once_in_the_order_of_runs_and_matrices() {
    let mut fixture = Fixture::new();
    let queues = vec![
        queue(any_card("gpu:x"), [1, 3]),
        queue(any_card("emulated:y"), [0, 2]),
    ];
    fixture.add_run(RunId(2), queues);

    assert_eq!(fixture.take(A, 2).len(), 2);
    assert_eq!(
        fixture.take_all(B),
        [cell(1, 2), cell(2, 0), cell(2, 1), cell(2, 2), cell(2, 3)]
    );
    assert_eq!(fixture.take_all(A), []);
}

#[test]
fn a_silent_agents_cells_go_to_another() {
    let mut fixture = Fixture::new();
    fixture.take(A, 2);

    assert_eq!(fixture.wait(B, &[]).expired, Expired::default());
    let only_agent_a = Expired {
        agents: vec![A],
        lost: Vec::new(),
    };
    assert_eq!(fixture.wait(B, &[]).expired, only_agent_a);

    assert_eq!(fixture.take_all(B), [cell(1, 0), cell(1, 1), cell(1, 2)]);
    assert_eq!(fixture.heartbeat(A, holding(&[])), Err(UnknownAgent));
}

#[test]
fn a_lease_that_never_reached_its_agent_expires_alone() {
    let mut fixture = Fixture::new();
    let received = fixture.take(A, 2)[0].lease;

    fixture.wait(A, &[received]);
    fixture.wait(A, &[received]);

    assert_eq!(fixture.take_all(A), [cell(1, 1), cell(1, 2)]);
}

#[test]
fn a_restarted_or_leaving_agent_frees_its_leases_at_once() {
    let mut fixture = Fixture::new();
    let spooled = fixture.take(A, 3)[1].lease;

    fixture.register(A, &[spooled]);
    assert_eq!(fixture.take_all(B), [cell(1, 0), cell(1, 2)]);

    fixture.scheduler.leave(A);
    assert_eq!(fixture.take_all(B), [cell(1, 1)]);
}

#[test]
fn a_late_result_ends_its_cell_wherever_that_is_by_then() {
    let mut fixture = Fixture::new();
    let given_up = fixture.take(A, 2);
    fixture.scheduler.leave(A);
    let second_lease = fixture.take(B, 1)[0].lease;

    for grant in given_up {
        fixture.record(A, grant, AttemptResult::Ok);
    }

    assert_eq!(fixture.wait(B, &[second_lease]).revoked, [second_lease]);
    assert_eq!(fixture.take_all(B), [cell(1, 2)]);
}

#[test]
fn a_removed_runs_leases_are_revoked_and_so_are_another_agents() {
    let mut fixture = Fixture::new();
    let lease = fixture.take(A, 1)[0].lease;

    assert_eq!(fixture.heartbeat(B, holding(&[lease])), Ok(vec![lease]));
    assert_eq!(fixture.wait(A, &[lease]).revoked, []);

    fixture.scheduler.remove_run(RunId(1));
    assert_eq!(fixture.wait(A, &[lease]).revoked, [lease]);
}

#[test]
fn a_restored_lease_stays_with_its_agent() {
    let mut fixture = Fixture::new();
    let stored = StoredLease {
        id: LeaseId(Uuid::from_u128(77)),
        agent: A,
        cell: cell(1, 1),
        started: false,
        failed: false,
    };

    fixture.scheduler.restore_leases(&[stored], fixture.now);

    assert_eq!(fixture.take_all(B), [cell(1, 0), cell(1, 2)]);
    assert_eq!(fixture.wait(A, &[stored.id]).revoked, []);
}

#[test]
fn cells_wait_for_their_card_and_for_an_agent_that_can_run_them() {
    let mut fixture = Fixture::new();
    fixture.scheduler.remove_run(RunId(1));
    let needs_feature = Queue {
        features: ["graphs".into()].into(),
        ..queue(any_card("gpu:x"), [1])
    };
    let queues = vec![
        queue(card_of(B), [0]),
        needs_feature,
        queue(any_card("gpu:z"), [2]),
    ];
    fixture.add_run(RunId(2), queues);

    assert_eq!(fixture.take_all(A), []);
    assert_eq!(
        fixture.obstacles(RunId(2)),
        [Obstacle::LacksFeatures, Obstacle::Away]
    );
    assert_eq!(fixture.take_all(B), [cell(2, 0)]);
}

#[test]
fn priority_goes_first_then_projects_share_and_then_their_runs() {
    let mut fixture = Fixture::new();
    fixture.scheduler.remove_run(RunId(1));
    let runs = [
        tracked(Priority::Low, "a"),
        untracked(Priority::Normal, "a"),
        untracked(Priority::Normal, "a"),
        tracked(Priority::Normal, "b"),
        tracked(Priority::Normal, "b"),
        untracked(Priority::High, "c"),
    ];
    for (id, settings) in (1..).zip(runs) {
        let queues = vec![queue(any_card("gpu:x"), 0..2)];
        fixture.scheduler.add_run(RunId(id), settings, queues);
    }

    let mut order = Vec::new();
    for _ in 0..12 {
        let grant = fixture.take(A, 1)[0];
        fixture.record(A, grant, AttemptResult::Ok);
        order.push(grant.cell.unwrap().run);
    }

    assert_eq!(order, [6, 6, 2, 4, 3, 4, 2, 5, 3, 5, 1, 1].map(RunId));
}

#[test]
fn only_the_running_cell_counts_as_an_attempt_and_it_goes_elsewhere() {
    let mut fixture = Fixture::new();
    let grants = fixture.take(A, 3);
    let running = grants[0];
    let heartbeat = Heartbeat {
        held: grants.iter().map(|grant| grant.lease).collect(),
        running: [running.lease].into(),
        ..Heartbeat::default()
    };
    fixture.heartbeat(A, heartbeat).unwrap();

    fixture.register(A, &[]);
    let lost = LostLease {
        lease: running.lease,
        agent: A,
    };
    assert_eq!(fixture.scheduler.expire(fixture.now).lost, [lost]);

    fixture.record(A, running, AttemptResult::Crashed);
    fixture.probe(A, Ok(()));
    assert_eq!(fixture.take_all(A), [cell(1, 1), cell(1, 2)]);
    assert_eq!(fixture.take_all(B), [cell(1, 0)]);

    fixture.scheduler.leave(B);
    assert_eq!(fixture.take_all(A), [cell(1, 0)]);
}

#[test]
fn cells_that_crashed_together_do_not_meet_again() {
    let mut fixture = Fixture::new();
    for grant in fixture.take(A, 2) {
        fixture.record(A, grant, AttemptResult::Crashed);
    }

    assert_eq!(fixture.take_all(B), [cell(1, 0), cell(1, 2)]);
}

#[test]
fn a_card_is_set_aside_only_while_it_fails_its_probe() {
    let mut fixture = Fixture::new();
    fixture.scheduler.leave(B);
    fixture.add_run(RunId(2), vec![queue(any_card("gpu:x"), 0..9)]);

    for probe_outcome in [Ok(()), Err("broken".to_owned())] {
        assert!(fixture.scheduler.take_changed_standings().is_empty());
        for grant in fixture.take(A, 4) {
            fixture.record(A, grant, AttemptResult::Failed);
        }
        fixture.probe(A, probe_outcome);
    }
    assert_eq!(fixture.scheduler.take_changed_standings(), [A].into());
    assert_eq!(fixture.take_all(A), []);
    assert_eq!(
        fixture.obstacles(RunId(2)),
        [Obstacle::SetAside("broken".into())]
    );

    fixture.wait(A, &[]);
    fixture.probe(A, Ok(()));
    assert_eq!(fixture.scheduler.standing(A), AgentStanding::default());
    assert_eq!(fixture.take_all(A).len(), 4);
}

#[test]
fn a_drained_agent_keeps_only_what_it_has_started() {
    let mut fixture = Fixture::new();
    let running = fixture.take(A, 1)[0].lease;
    let waiting = fixture.take(A, 1)[0].lease;
    fixture.scheduler.set_drained(A, true);

    let heartbeat = Heartbeat {
        running: [running].into(),
        waiting: [waiting].into(),
        ..holding(&[running, waiting])
    };
    assert_eq!(fixture.heartbeat(A, heartbeat), Ok(vec![waiting]));
    assert_eq!(fixture.take_all(A), []);
    assert_eq!(fixture.take_all(B), [cell(1, 1), cell(1, 2)]);
}

#[derive(Debug, PartialEq)]
struct Overdue {
    cells: usize,
    obstacle: Obstacle,
}

fn overdue_after_timeouts(fixture: &mut Fixture, timeouts: u32) -> Option<Overdue> {
    fixture.now += TIMEOUT * timeouts;
    let overdue = fixture
        .scheduler
        .take_overdue(9, fixture.now, || LeaseId(Uuid::new_v4()))?;
    Some(Overdue {
        cells: overdue.grants.len(),
        obstacle: overdue.obstacle,
    })
}

#[test]
fn the_deadline_counts_only_while_no_agent_can_take_the_cells() {
    let mut fixture = Fixture::new();
    assert_eq!(overdue_after_timeouts(&mut fixture, 0), None);
    assert_eq!(overdue_after_timeouts(&mut fixture, 5), None);

    fixture.scheduler.leave(A);
    fixture.scheduler.leave(B);
    assert_eq!(overdue_after_timeouts(&mut fixture, 0), None);
    assert_eq!(overdue_after_timeouts(&mut fixture, 1), None);

    let all_cells = Overdue {
        cells: 3,
        obstacle: Obstacle::Away,
    };
    assert_eq!(overdue_after_timeouts(&mut fixture, 1), Some(all_cells));
}

#[test]
fn a_host_that_dies_in_its_probe_twice_is_set_aside() {
    let mut fixture = Fixture::new();
    let grant = fixture.take(A, 1)[0];
    fixture.record(A, grant, AttemptResult::Crashed);

    for cards_set_aside in [0, 1] {
        let probe = fixture.take(A, 1)[0];
        assert_eq!(probe.cell, None);
        let heartbeat = Heartbeat {
            running: [probe.lease].into(),
            ..holding(&[probe.lease])
        };
        fixture.heartbeat(A, heartbeat).unwrap();

        fixture.register(A, &[]);
        let standing = fixture.scheduler.standing(A);
        assert_eq!(standing.set_aside.len(), cards_set_aside);
    }
}

#[test]
fn a_card_holds_one_program_at_a_time_and_is_woken_for_the_next() {
    let mut fixture = Fixture::new();
    let features = BTreeSet::from([PROGRAM_FEATURE.to_owned()]);
    let programs = Queue {
        features: features.clone(),
        ..queue(any_card("gpu:x"), 0..3)
    };
    fixture.add_run(RunId(2), vec![programs]);
    fixture
        .scheduler
        .register(A, vec![card_of(A)], features, &[], fixture.now);

    assert_eq!(fixture.take_all(B), [cell(1, 0), cell(1, 1), cell(1, 2)]);
    let program = fixture.take_only(A);

    fixture.scheduler.take_new_work_flag();
    fixture.record(A, program, AttemptResult::Ok);
    assert!(fixture.scheduler.take_new_work_flag());
    assert_eq!(fixture.take_all(A), [cell(2, 1)]);
}
