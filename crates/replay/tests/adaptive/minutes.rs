//! Shapes that last minutes, on the rig.

use muster_model::State::*;
use muster_policy::Parameters;
use serde_json::{Value, json};

use crate::{
    rig::{Callers, HEARD, Rig, UNHEARD, adaptive},
    shape::{Figure, Shape, at_most},
};

pub const SHAPES: &[Shape] = &[
    tenfold_surge,
    busy_nodes,
    full_cluster,
    broken_build,
    slower_builds,
    builds_that_slow_down_smoothly,
    slow_machines,
    quiet_fleet,
    small_batches,
    restart_between_batches,
    reuse_and_seats,
    stalled_watch,
    stuck_pod,
];

const CALLERS: [(&str, Callers); 7] = [
    ("retrying, with keys", Callers { retries: 10, have_keys: true, ..HEARD }),
    ("heard", HEARD),
    ("unheard", UNHEARD),
    ("retrying, heard", Callers { retries: 10, ..HEARD }),
    ("retrying, unheard", Callers { retries: 10, ..UNHEARD }),
    ("waiting, heard", Callers { wait: 15.0, ..HEARD }),
    ("waiting, unheard", Callers { wait: 15.0, ..UNHEARD }),
];

fn plain() -> Value {
    adaptive("1%", json!({}))
}

/// The most that any of eight runs refused, and had spare.
fn worst_of(run: impl Fn(u64) -> Rig) -> (u32, u32) {
    let each = (0..8).map(run).map(|rig| (rig.refused, rig.most_spare as u32));
    each.fold((0, 0), |worst, one| (worst.0.max(one.0), worst.1.max(one.1)))
}

/// Half a match a second, and then five: about 230 in all.
fn tenfold_surge(parameters: &'static Parameters) -> Vec<Figure> {
    let figures = CALLERS.map(|(name, callers)| {
        let (refused, spare) = worst_of(|seed| {
            let mut rig =
                Rig::new(parameters, adaptive("1%", json!({"minBufferSize": 10})), callers, seed);
            [(7.5, 0.0), (10.0, 0.5), (45.0, 5.0)]
                .into_iter()
                .for_each(|(time, rate)| rig.run(time, rate));
            rig
        });
        let allowed = match callers {
            Callers { wait: 1.0.., .. } => 0.0,
            Callers { are_heard: true, .. } => 45.0,
            _ => 55.0,
        };
        [
            at_most(allowed, format!("tenfold surge, {name}: refused"), refused),
            at_most(120.0, format!("tenfold surge, {name}: spare"), spare),
        ]
    });
    figures.into_iter().flatten().collect()
}

/// Starts take 2 s, and three at once use up the processors.
fn busy_nodes(parameters: &'static Parameters) -> Vec<Figure> {
    let cases = [
        ("one a second", 1.0, 0.0, 18.0, 34.0),
        ("one a second, waiting", 1.0, 15.0, 0.0, 34.0),
        ("too many, waiting", 2.0, 15.0, 50.0, 70.0),
    ];
    let figures = cases.map(|(name, rate, wait, most_refused, most_spare)| {
        let (refused, spare) = worst_of(|seed| {
            let spec = adaptive("1%", json!({"minBufferSize": 2}));
            let mut rig = Rig::new(parameters, spec, Callers { wait, ..HEARD }, seed);
            (rig.fleet.replicas, rig.start_up, rig.starts_at_once, rig.match_length) =
                (2, 2.0, 3.0, 15.0);
            [(3.0, 0.0), (20.0, 0.1), (60.0, rate), (20.0, 0.0)]
                .into_iter()
                .for_each(|(time, rate)| rig.run(time, rate));
            rig
        });
        [
            at_most(most_refused, format!("busy nodes, {name}: refused"), refused),
            at_most(most_spare, format!("busy nodes, {name}: spare"), spare),
        ]
    });
    figures.into_iter().flatten().collect()
}

fn full_cluster(parameters: &'static Parameters) -> Vec<Figure> {
    let mut spare = 0;
    for (queued_as, pods) in [(Starting, 60), (Starting, 170), (Scheduled, 60), (Scheduled, 150)] {
        for callers in [HEARD, Callers { retries: 10, ..UNHEARD }] {
            let mut rig = Rig::busy(parameters, plain(), callers);
            (rig.queued_as, rig.pods) = (queued_as, pods);
            rig.run(1200.0, 5.0);

            spare = spare.max(rig.most_spare as u32);
        }
    }
    vec![at_most(350.0, "full cluster: spare", spare)]
}

fn broken_build(parameters: &'static Parameters) -> Vec<Figure> {
    let figures = CALLERS.map(|(name, callers)| {
        let mut rigs =
            [Rig::busy(parameters, plain(), callers), Rig::new(parameters, plain(), callers, 1)];
        let growth = rigs.iter_mut().map(|rig| {
            let size_before = rig.fleet.replicas;
            rig.start_up = f64::INFINITY;
            rig.run(600.0, 5.0);
            rig.largest_size - size_before
        });
        let waiting = if callers.are_heard { callers.wait * 7.5 } else { 0.0 };
        let growth =
            at_most(80.0 + waiting, format!("broken build, {name}: growth"), growth.max().unwrap());
        let [mut mended, _] = rigs;
        mended.start_up = 5.0;
        mended.run(90.0, 5.0);
        mended.count_anew();
        mended.run(60.0, 5.0);
        [
            growth,
            at_most(19.0, format!("broken build, {name}: refused once mended"), mended.refused),
        ]
    });
    figures.into_iter().flatten().collect()
}

fn slower_builds(parameters: &'static Parameters) -> Vec<Figure> {
    let cases = [
        (UNHEARD, &[5.0, 30.0][..], 400.0),
        (HEARD, &[0.5, 1.0, 2.0, 4.0, 6.0], 60.0),
        (HEARD, &[0.5, 2.0, 6.0], 60.0),
    ];
    Vec::from(cases.map(|(callers, steps, each)| {
        let mut rig = Rig::new(parameters, plain(), callers, 1);
        for start_up in steps {
            rig.start_up = *start_up;
            rig.run(each, 5.0);
        }
        rig.count_anew();
        rig.run(200.0, 5.0);
        at_most(
            3.0,
            format!("starts of {steps:?} s: % refused after"),
            f64::from(rig.refused) / 10.0,
        )
    }))
}

fn quiet_fleet(parameters: &'static Parameters) -> Vec<Figure> {
    let mut rig = Rig::busy(parameters, adaptive("0.1%", json!({"minBufferSize": 0})), HEARD);
    rig.run(75.0, 0.0);
    let left = rig.fleet.replicas;
    rig.run(600.0, 0.0);
    for pause in [7.0, 1.0] {
        rig.ask(1);
        rig.run(pause, 0.0);
    }
    vec![
        at_most(0.0, "quiet Fleet: servers left", left),
        at_most(1.0, "quiet Fleet: refused on waking", rig.refused),
        at_most(9.0, "quiet Fleet: size on waking", rig.fleet.replicas),
    ]
}

fn small_batches(parameters: &'static Parameters) -> Vec<Figure> {
    let retrying = Callers { retries: 10, ..HEARD };
    let cases = [
        (HEARD, 30, 4.0),
        (UNHEARD, 30, 4.0),
        (UNHEARD, 20, 20.0),
        (HEARD, 50, 60.0),
        (retrying, 50, 60.0),
    ];
    let figures = cases.map(|(callers, batch, period)| {
        let (mut rig, mut ever) = (Rig::new(parameters, plain(), callers, 1), 0);
        for round in 0..80 {
            if round == 40 {
                ever = rig.most_spare;
                rig.count_anew();
            }
            rig.run(period, 0.0);
            rig.ask(batch);
        }
        let name = format!(
            "{batch} every {period} s, {} retries, heard {}",
            callers.retries, callers.are_heard
        );
        let in_a_start = batch as f64 * (5.4 / period).ceil();
        [
            at_most(2.0, format!("{name}: % refused"), f64::from(rig.refused) * 2.5 / batch as f64),
            at_most(
                3.0,
                format!("{name}: spare, over a start's demand"),
                rig.most_spare as f64 / in_a_start,
            ),
            at_most(6.0, format!("{name}: the same while learning"), ever as f64 / in_a_start),
        ]
    });
    figures.into_iter().flatten().collect()
}

fn restart_between_batches(parameters: &'static Parameters) -> Vec<Figure> {
    let mut rig = Rig::new(parameters, plain(), HEARD, 1);
    for round in 0..10 {
        rig.run(30.0, 0.0);
        if round == 6 {
            let memory = rig.restart();
            rig.learner.recall(&memory, "arena").unwrap();
            rig.count_anew();
        }
        rig.run(60.0, 0.0);
        rig.ask(20);
    }
    vec![at_most(0.0, "restart between batches: refused", rig.refused)]
}

fn reuse_and_seats(parameters: &'static Parameters) -> Vec<Figure> {
    let figures = [0, 2, 6].map(|party| {
        let seats = adaptive("1%", json!({"counter": "seats", "partySize": party}));
        let mut rig = Rig::busy(
            parameters,
            if party > 0 { seats } else { plain() },
            Callers { party, ..HEARD },
        );
        rig.reuses = party == 0;
        rig.run(300.0, 5.0);
        let name = if party > 0 { format!("parties of {party}") } else { "reused servers".into() };
        let parties_a_server = 10_i64.checked_div(party).unwrap_or(1) as f64;
        [
            at_most(2.0, format!("{name}: % refused"), f64::from(rig.refused) / 15.0),
            at_most(90.0, format!("{name}: spare"), rig.most_spare as f64 * parties_a_server),
        ]
    });
    figures.into_iter().flatten().collect()
}

fn stalled_watch(parameters: &'static Parameters) -> Vec<Figure> {
    let (mut least, mut most, mut surges) = (1.0_f64, 1.0_f64, 0);
    for (callers, seconds) in [(HEARD, 4), (HEARD, 30), (UNHEARD, 4), (UNHEARD, 30)] {
        let mut rig = Rig::busy(parameters, plain(), callers);
        let stored = |rig: &Rig| {
            let memory: Value = serde_json::from_str(&rig.learner.memory("arena")).unwrap();
            memory["flows"]["servers"]["surges"].clone()
        };
        let (usual, before) = (rig.buffer, stored(&rig));
        rig.stall_watch();
        for second in 0..seconds + 20 {
            if second == seconds {
                rig.resume_watch();
            }
            rig.run(1.0, 5.0);
            (least, most) = (least.min(rig.buffer / usual), most.max(rig.buffer / usual));
        }
        surges += u32::from(stored(&rig) != before);
    }
    vec![
        at_most(0.2, "stalled watch: share of the buffer given up", 1.0 - least),
        at_most(1.5, "stalled watch: times the buffer after", most),
        at_most(0.0, "stalled watch: surges remembered", surges),
    ]
}

fn stuck_pod(parameters: &'static Parameters) -> Vec<Figure> {
    let mut rig = Rig::busy(parameters, adaptive("0.01%", json!({})), HEARD);
    let mut stuck = rig.fleet.new_server();
    (stuck.meta.uid, stuck.meta.created, stuck.status.state) =
        ("stuck".into(), rig.now().time, Scheduled);
    rig.tell(None, Some(stuck.clone()));
    rig.run(1200.0, 5.0);
    let (usual, mut ready) = (rig.buffer, stuck.clone());
    ready.status.state = Ready;
    rig.tell(Some(stuck), Some(ready));
    rig.run(0.5, 5.0);
    vec![at_most(1.25, "a pod stuck for 20 minutes: times the buffer", rig.buffer / usual)]
}

fn builds_that_slow_down_smoothly(parameters: &'static Parameters) -> Vec<Figure> {
    let (refused, _) = worst_of(|seed| {
        let mut rig = Rig::new(parameters, plain(), HEARD, seed);
        rig.start_up = 0.5;
        rig.run(30.0, 6.0);
        for step in 1..=36 {
            rig.start_up = 0.5 + 5.5 * f64::from(step) / 36.0;
            rig.run(0.5, 6.0);
        }
        rig.run(60.0, 6.0);
        rig.count_anew();
        rig.run(60.0, 6.0);
        rig
    });
    vec![at_most(
        3.0,
        "starts lengthen from 0.5 to 6 s: % refused from a minute after",
        f64::from(refused) / 3.6,
    )]
}

/// One match a second, on a machine that can start about as many, however many it is given at once.
fn slow_machines(parameters: &'static Parameters) -> Vec<Figure> {
    let figures = [(2.0, 3.0, 28.0), (2.5, 3.0, 36.0)].map(|(start_up, at_once, most_spare)| {
        let (refused, spare) = worst_of(|seed| {
            let spec = adaptive("1%", json!({"minBufferSize": 2}));
            let mut rig = Rig::new(parameters, spec, Callers { wait: 15.0, ..HEARD }, seed);
            (rig.fleet.replicas, rig.start_up, rig.starts_at_once, rig.match_length) =
                (2, start_up, at_once, 15.0);
            [(5.0, 0.0), (20.0, 0.1), (60.0, 1.0), (20.0, 0.0)]
                .into_iter()
                .for_each(|(time, rate)| rig.run(time, rate));
            rig
        });
        let name = format!("a machine that starts {:.1} a second", at_once / start_up);
        [
            at_most(0.0, format!("{name}: refused"), refused),
            at_most(most_spare, format!("{name}: spare"), spare),
        ]
    });
    figures.into_iter().flatten().collect()
}
