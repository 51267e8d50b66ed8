use super::*;

const TIMEOUT: Duration = Duration::from_secs(10);
const A: AgentId = AgentId(Uuid::from_u128(1));
const B: AgentId = AgentId(Uuid::from_u128(2));

/// A scheduler, its clock, and a check of its invariant at the end of each test.
struct Bench {
    scheduler: Scheduler,
    now: Instant,
    next_lease: u128,
}

fn place(target: &str, uuid: Option<&str>) -> Place {
    Place {
        target: target.into(),
        uuid: uuid.map(Into::into),
    }
}

fn queue(place: Place, cells: &[u32]) -> Queue {
    Queue {
        place,
        features: BTreeSet::new(),
        cells: cells.iter().copied().collect(),
    }
}

fn terms(priority: Priority, project: &str, is_tracked: bool) -> Terms {
    Terms {
        priority,
        project: project.into(),
        is_tracked,
        deadline: 2 * TIMEOUT,
    }
}

fn holding(held: &[LeaseId]) -> Activity {
    Activity {
        held: held.into(),
        ..Default::default()
    }
}

impl Scheduler {
    /// Every index agrees with the leases.
    pub(super) fn check_books(&self) {
        let of_cells = self
            .leases
            .iter()
            .filter_map(|(id, lease)| Some((id, lease.cell?)));
        assert!(
            of_cells
                .clone()
                .all(|(id, (cell, _))| self.runs[&cell.run].leased[&cell.number] == *id)
        );
        for (&id, run) in &self.runs {
            assert_eq!(
                run.leased.len(),
                run.lines.iter().map(|line| line.leased).sum::<usize>()
            );
            for (index, line) in run.lines.iter().enumerate() {
                assert_eq!(
                    line.leased,
                    of_cells
                        .clone()
                        .filter(|(_, (cell, line))| (cell.run, *line) == (id, index))
                        .count()
                );
                assert!(
                    run.leased.keys().all(
                        |cell| !line.queue.cells.contains(cell) && !line.retries.contains(cell)
                    )
                );
            }
        }
        assert_eq!(
            self.agents
                .values()
                .map(|agent| agent.leases.len())
                .sum::<usize>(),
            self.leases.len()
        );
        assert!(
            self.leases
                .iter()
                .all(|(id, lease)| self.agents[&lease.agent].leases.contains(id))
        );
    }
}

impl Bench {
    fn add_run(&mut self, run: RunId, queues: Vec<Queue>) {
        self.scheduler
            .add_run(run, terms(Priority::Normal, "", true), queues);
    }

    fn settle(&mut self, agent: AgentId, grant: Grant, fate: Fate) {
        let (lease, cell, has_ended) = (grant.lease, grant.cell.unwrap(), fate != Fate::BrokeDown);
        self.scheduler.settle(Recorded {
            lease,
            agent,
            cell,
            fate,
            has_ended,
            is_run_done: false,
        });
    }

    /// The runs of the next cells, for an agent that does one at a time.
    fn turns(&mut self, count: usize) -> Vec<RunId> {
        let turn = |_| {
            let grant = self.take(A, 1)[0];
            self.settle(A, grant, Fate::Ok);
            grant.cell.unwrap().run
        };
        (0..count).map(turn).collect()
    }

    fn probe(&mut self, agent: AgentId, outcome: Result<(), String>) {
        let [
            Grant {
                lease, cell: None, ..
            },
        ] = self.take(agent, 100)[..]
        else {
            panic!("no probe")
        };
        assert!(self.scheduler.end_probe(lease, agent, outcome, self.now));
    }

    fn obstacles(&self, run: RunId) -> Vec<Obstacle> {
        self.scheduler
            .stuck(run)
            .into_iter()
            .map(|(.., obstacle)| obstacle)
            .collect()
    }

    /// Run 1 has cells 0 to 2 for `gpu:x`. Agents A and B each have one such card.
    fn new() -> Self {
        let mut bench = Self {
            scheduler: Scheduler::new(TIMEOUT),
            now: Instant::now(),
            next_lease: 0,
        };
        bench.add_run(1, vec![queue(place("gpu:x", None), &[0, 1, 2])]);
        bench.register(A, &[]);
        bench.register(B, &[]);
        bench
    }

    fn register(&mut self, agent: AgentId, held: &[LeaseId]) {
        let card = place("gpu:x", Some(if agent == A { "card-a" } else { "card-b" }));
        self.scheduler.register(
            agent,
            vec![card, place("emulated:y", None)],
            BTreeSet::new(),
            held,
            self.now,
        );
    }

    fn take(&mut self, agent: AgentId, most: usize) -> Vec<Grant> {
        let new_id = || {
            self.next_lease += 1;
            LeaseId(Uuid::from_u128(self.next_lease))
        };
        self.scheduler
            .take(agent, &[0, 1, 99], most, self.now, new_id)
            .unwrap()
    }

    fn take_all(&mut self, agent: AgentId) -> Vec<(RunId, u32)> {
        self.take(agent, 100)
            .iter()
            .map(|grant| grant.cell.map(|cell| (cell.run, cell.number)).unwrap())
            .collect()
    }

    /// Lets most of the timeout pass, at the end of which `agent` reports `held`.
    fn wait(&mut self, agent: AgentId, held: &[LeaseId]) -> (Vec<LeaseId>, Expired) {
        self.now += TIMEOUT * 3 / 4;
        (
            self.scheduler
                .heartbeat(agent, holding(held), self.now)
                .unwrap(),
            self.scheduler.expire(self.now),
        )
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.scheduler.check_books();
    }
}

#[test]
fn cells_go_out_once_in_the_order_of_runs_and_matrices() {
    let mut bench = Bench::new();
    let queues = vec![
        queue(place("gpu:x", None), &[1, 3]),
        queue(place("emulated:y", None), &[0, 2]),
    ];
    bench.add_run(2, queues);
    assert_eq!(bench.take(A, 2).len(), 2);
    assert_eq!(bench.take_all(B), [(1, 2), (2, 0), (2, 1), (2, 2), (2, 3)]);
    assert_eq!(bench.take_all(A), []);
}

#[test]
fn a_silent_agents_cells_go_to_another() {
    let mut bench = Bench::new();
    bench.take(A, 2);
    assert_eq!(bench.wait(B, &[]).1, Expired::default());
    assert_eq!(
        bench.wait(B, &[]).1,
        Expired {
            agents: vec![A],
            lost: Vec::new()
        }
    );
    assert_eq!(bench.take_all(B), [(1, 0), (1, 1), (1, 2)]);
    assert_eq!(
        bench.scheduler.heartbeat(A, holding(&[]), bench.now),
        Err(UnknownAgent)
    );
}

#[test]
fn a_lease_that_never_reached_its_agent_expires_alone() {
    let mut bench = Bench::new();
    let received = [bench.take(A, 2)[0].lease];
    bench.wait(A, &received);
    bench.wait(A, &received);
    assert_eq!(bench.take_all(A), [(1, 1), (1, 2)]);
}

#[test]
fn a_restarted_or_leaving_agent_frees_its_leases_at_once() {
    let mut bench = Bench::new();
    let spooled = [bench.take(A, 3)[1].lease];
    bench.register(A, &spooled);
    assert_eq!(bench.take_all(B), [(1, 0), (1, 2)]);
    bench.scheduler.leave(A);
    assert_eq!(bench.take_all(B), [(1, 1)]);
}

#[test]
fn a_late_result_ends_its_cell_wherever_that_is_by_then() {
    let mut bench = Bench::new();
    let lost = bench.take(A, 2);
    bench.scheduler.leave(A);
    let second = [bench.take(B, 1)[0].lease];
    lost.iter()
        .for_each(|&grant| bench.settle(A, grant, Fate::Ok));
    assert_eq!(bench.wait(B, &second).0, second);
    assert_eq!(bench.take_all(B), [(1, 2)]);
}

#[test]
fn a_removed_runs_leases_are_revoked_and_so_are_another_agents() {
    let mut bench = Bench::new();
    let held = [bench.take(A, 1)[0].lease];
    assert_eq!(
        bench.scheduler.heartbeat(B, holding(&held), bench.now),
        Ok(held.into())
    );
    assert_eq!(bench.wait(A, &held).0, []);
    bench.scheduler.remove_run(1);
    assert_eq!(bench.wait(A, &held).0, held);
}

#[test]
fn a_restored_lease_stays_with_its_agent() {
    let mut bench = Bench::new();
    let lease = LeaseId(Uuid::from_u128(77));
    let cell = CellId { run: 1, number: 1 };
    bench.scheduler.restore(
        &[StoredLease {
            id: lease,
            agent: A,
            cell,
            started: false,
            broke_down: false,
        }],
        bench.now,
    );
    assert_eq!(bench.take_all(B), [(1, 0), (1, 2)]);
    assert_eq!(bench.wait(A, &[lease]).0, []);
}

#[test]
fn cells_wait_for_their_card_and_for_an_agent_that_can_run_them() {
    let mut bench = Bench::new();
    bench.scheduler.remove_run(1);
    let demanding = Queue {
        features: ["graphs".into()].into(),
        ..queue(place("gpu:x", None), &[1])
    };
    let queues = vec![
        queue(place("gpu:x", Some("card-b")), &[0]),
        demanding,
        queue(place("gpu:z", None), &[2]),
    ];
    bench.add_run(2, queues);
    assert_eq!(bench.take_all(A), []);
    assert_eq!(bench.obstacles(2), [Obstacle::TooOld, Obstacle::Away]);
    assert_eq!(bench.take_all(B), [(2, 0)]);
}

#[test]
fn priority_goes_first_then_projects_share_and_then_their_runs() {
    let mut bench = Bench::new();
    bench.scheduler.remove_run(1);
    let (low, normal, high) = (Priority::Low, Priority::Normal, Priority::High);
    let runs = [
        (low, "a", true),
        (normal, "a", false),
        (normal, "a", false),
        (normal, "b", true),
        (normal, "b", true),
        (high, "c", false),
    ];
    for (run, (priority, project, is_tracked)) in (1..).zip(runs) {
        bench.scheduler.add_run(
            run,
            terms(priority, project, is_tracked),
            vec![queue(place("gpu:x", None), &[0, 1])],
        );
    }
    assert_eq!(bench.turns(12), [6, 6, 2, 4, 3, 4, 2, 5, 3, 5, 1, 1]);
}

#[test]
fn only_the_running_cell_is_charged_and_it_goes_elsewhere() {
    let mut bench = Bench::new();
    let grants = bench.take(A, 3);
    let activity = Activity {
        running: [grants[0].lease].into(),
        ..holding(&Vec::from_iter(grants.iter().map(|it| it.lease)))
    };
    bench.scheduler.heartbeat(A, activity, bench.now).unwrap();
    bench.register(A, &[]);
    assert_eq!(
        bench.scheduler.expire(bench.now).lost,
        [(grants[0].lease, A)]
    );
    bench.settle(A, grants[0], Fate::BrokeDown);
    bench.probe(A, Ok(()));
    assert_eq!(bench.take_all(A), [(1, 1), (1, 2)]);
    assert_eq!(bench.take_all(B), [(1, 0)]);
    bench.scheduler.leave(B);
    assert_eq!(bench.take_all(A), [(1, 0)]);
}

#[test]
fn cells_that_broke_down_together_do_not_meet_again() {
    let mut bench = Bench::new();
    bench
        .take(A, 2)
        .into_iter()
        .for_each(|grant| bench.settle(A, grant, Fate::BrokeDown));
    assert_eq!(bench.take_all(B), [(1, 0), (1, 2)]);
}

#[test]
fn a_card_is_set_aside_only_while_it_fails_its_probe() {
    let mut bench = Bench::new();
    bench.scheduler.leave(B);
    bench.add_run(2, vec![queue(place("gpu:x", None), &Vec::from_iter(0..9))]);
    for outcome in [Ok(()), Err("broken".to_owned())] {
        assert!(bench.scheduler.take_changed_standings().is_empty());
        bench
            .take(A, 4)
            .into_iter()
            .for_each(|grant| bench.settle(A, grant, Fate::Failed));
        bench.probe(A, outcome);
    }
    assert_eq!(bench.scheduler.take_changed_standings(), [A].into());
    assert_eq!(
        (bench.take_all(A), bench.obstacles(2)),
        (vec![], vec![Obstacle::SetAside("broken".into())])
    );
    bench.wait(A, &[]);
    bench.probe(A, Ok(()));
    assert_eq!(
        (bench.scheduler.standing(A), bench.take_all(A).len()),
        (Standing::default(), 4)
    );
}

#[test]
fn a_drained_agent_keeps_only_what_it_has_started() {
    let mut bench = Bench::new();
    let [first, second] = [(); 2].map(|()| bench.take(A, 1)[0].lease);
    bench.scheduler.set_drained(A, true);
    let activity = Activity {
        running: [first].into(),
        waiting: [second].into(),
        ..holding(&[first, second])
    };
    assert_eq!(
        bench.scheduler.heartbeat(A, activity, bench.now),
        Ok(vec![second])
    );
    assert_eq!(
        (bench.take_all(A), bench.take_all(B)),
        (vec![], vec![(1, 1), (1, 2)])
    );
}

#[test]
fn the_deadline_counts_only_while_no_agent_can_take_the_cells() {
    let mut bench = Bench::new();
    let after = |bench: &mut Bench, timeouts: u32| {
        bench.now += TIMEOUT * timeouts;
        bench
            .scheduler
            .take_overdue(9, bench.now, || LeaseId(Uuid::new_v4()))
            .map(|(grants, _, why)| (grants.len(), why))
    };
    assert_eq!([0, 5].map(|time| after(&mut bench, time)), [None, None]);
    [A, B]
        .into_iter()
        .for_each(|agent| bench.scheduler.leave(agent));
    assert_eq!(
        [0, 1, 1].map(|time| after(&mut bench, time)),
        [None, None, Some((3, Obstacle::Away))]
    );
}

#[test]
fn a_host_that_dies_in_its_probe_twice_is_set_aside() {
    let mut bench = Bench::new();
    let mut grant = bench.take(A, 1)[0];
    bench.settle(A, grant, Fate::BrokeDown);
    for set_aside in [0, 1] {
        grant = bench.take(A, 1)[0];
        bench
            .scheduler
            .heartbeat(
                A,
                Activity {
                    running: [grant.lease].into(),
                    ..holding(&[grant.lease])
                },
                bench.now,
            )
            .unwrap();
        bench.register(A, &[]);
        assert_eq!(
            (grant.cell, bench.scheduler.standing(A).set_aside.len()),
            (None, set_aside)
        );
    }
}

#[test]
fn a_card_holds_one_program_at_a_time_and_is_woken_for_the_next() {
    let mut bench = Bench::new();
    let features = BTreeSet::from([warpfleet_proto::PROGRAM_FEATURE.to_owned()]);
    bench.add_run(
        2,
        vec![Queue {
            features: features.clone(),
            ..queue(place("gpu:x", None), &[0, 1, 2])
        }],
    );
    bench.scheduler.register(
        A,
        vec![place("gpu:x", Some("card-a"))],
        features,
        &[],
        bench.now,
    );
    assert_eq!(bench.take_all(B), [(1, 0), (1, 1), (1, 2)]);
    let [program] = bench.take(A, 100)[..] else {
        panic!("not one")
    };
    bench.scheduler.take_news_of_work();
    bench.settle(A, program, Fate::Ok);
    assert!(bench.scheduler.take_news_of_work());
    assert_eq!(bench.take_all(A), [(2, 1)]);
}
