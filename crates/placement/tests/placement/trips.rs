//! One trip by hand, with `eu`, `us` and `ap` at 20, 80 and 150 ms.

use std::time::{Duration, Instant};

use muster_placement::*;

use crate::{order::latencies, policy};

const GROWS: Miss = Miss { growth: Growth::Grows, start_up: Some(Duration::from_secs(5)) };
const CAPPED: Miss = Miss { growth: Growth::Capped, start_up: None };

struct Bench {
    trip: Trip,
    now: Instant,
}

impl Bench {
    fn new(wait: u64, good: Option<u32>, change: impl FnOnce(&mut Plan)) -> Self {
        let clusters = Cluster::all_of(["eu", "us", "ap"].map(|name| policy(name, 1, 1)));
        let pings =
            Latencies { good, ..latencies(&[("eu", &[20.0]), ("us", &[80.0]), ("ap", &[150.0])]) };
        let (stops, now) = (route(&clusters, Some(&pings), false, 0), Instant::now());
        let mut plan = Plan {
            stops,
            has_key: false,
            remembered: None,
            wait_until: Some(now + Duration::from_secs(wait)),
        };
        change(&mut plan);
        Self { trip: Trip::new(plan, now), now }
    }

    /// What it does next, in words.
    fn on(&mut self, event: Event) -> String {
        let effects = self.trip.step(event, self.now);
        let name = |stop: &StopId| self.trip.stops()[*stop].cluster.name();
        let words = effects.iter().map(|effect| match effect {
            Effect::Ask(Ask { stop, wait_until, counts_miss, spilled_from, .. }) => {
                let verb = if wait_until.is_some() { "wait" } else { "ask" };
                let from =
                    spilled_from.map(|from| format!(" for {}", name(&from))).unwrap_or_default();
                format!("{verb} {}{}{from}", name(stop), if *counts_miss { " counted" } else { "" })
            }
            Effect::AwaitRoom { stop, .. } => format!("watch {}", name(stop)),
            Effect::Find { stop, .. } => format!("find {}", name(stop)),
            Effect::CancelAsk(stop) => format!("leave {}", name(stop)),
            Effect::CountDemand(stop) => format!("count {}", name(stop)),
            Effect::Record { stop, .. } => format!("record {}", name(stop)),
            Effect::Done(Verdict::Granted(stop)) => format!("tell {}", name(stop)),
            other => format!("{other:?}"),
        });
        Vec::from_iter(words).join(", ")
    }

    fn says(&mut self, stop: StopId, said: Said) -> String {
        self.on(Event::Answered { stop, said, is_unsure: false })
    }

    fn finds_nothing(&mut self, stop: StopId) -> String {
        self.on(Event::Found(stop, KeyThere::Nothing))
    }
}

#[test]
fn a_spill_counts_once_in_the_nearest_cluster_that_can_grow() {
    for (miss, next) in [(GROWS, "ask us for eu"), (CAPPED, "ask us counted")] {
        let mut bench = Bench::new(0, None, |_| ());
        assert_eq!(bench.on(Event::Start), "ask eu counted");
        assert_eq!(bench.says(0, Said::Miss(miss)), next);
        assert_eq!(bench.says(1, Said::Granted), "tell us");
    }
}

#[test]
fn clusters_that_are_known_to_be_full_are_passed_and_still_asked_before_a_refusal() {
    let passing = || {
        Bench::new(0, None, |plan| {
            plan.stops[..2].iter_mut().for_each(|stop| stop.known_full = Some(GROWS))
        })
    };
    let [mut served, mut refused] = [passing(), passing()];
    assert_eq!([served.on(Event::Start), refused.on(Event::Start)], ["ask ap for eu"; 2]);
    assert_eq!(served.says(2, Said::Granted), "count eu, tell ap");
    let rest = [2, 0, 1].map(|stop| refused.says(stop, Said::Miss(GROWS)));
    assert_eq!(rest, ["ask eu counted", "ask us for eu", "Done(Refused)"]);
}

#[test]
fn it_waits_in_the_nearest_that_can_grow_and_goes_to_whichever_first_has_room() {
    let mut bench = Bench::new(30, None, |_| ());
    bench.on(Event::Start);
    bench.says(0, Said::Miss(CAPPED));
    bench.says(1, Said::Miss(GROWS));
    assert_eq!(bench.says(2, Said::Miss(GROWS)), "wait us, watch eu, watch us, watch ap");
    assert_eq!(bench.on(Event::Room(2, None)), "leave us, find us");
    assert_eq!(bench.finds_nothing(1), "ask ap for us");
    assert_eq!(bench.says(2, Said::Granted), "count us, tell ap");
    assert_eq!(Vec::from_iter(bench.trip.leftovers()), [(1, Stranding::Unlikely)]);
}

#[test]
fn good_latency_waits_nearby_only_while_that_can_help() {
    let waiting = |wait| {
        let mut bench = Bench::new(wait, Some(60), |_| ());
        bench.on(Event::Start);
        (bench.says(0, Said::Miss(GROWS)), bench)
    };
    assert_eq!(waiting(5).0, "ask us for eu");
    let ((first, mut capped), (_, mut late)) = (waiting(30), waiting(30));
    assert_eq!(first, "wait eu, watch eu");
    assert_eq!(capped.on(Event::Room(0, Some(CAPPED))), "leave eu, find eu");
    assert_eq!(capped.finds_nothing(0), "ask us");
    late.now = late.trip.next_tick().unwrap();
    assert_eq!(late.on(Event::Tick), "leave eu, find eu");
    assert_eq!(late.on(Event::Found(0, KeyThere::Allocated)), "tell eu");
}

/// A keyed trip that has read `record`, and what it does next. No match may go to `ap`.
fn keyed(record: Option<Record>) -> (String, Bench) {
    let mut bench =
        Bench::new(0, None, |plan| (plan.has_key, plan.stops[2].takes) = (true, Takes::Nothing));
    assert_eq!(bench.on(Event::Start), "Recall");
    (bench.on(Event::OnRecord(record)), bench)
}

fn served_by(cluster: &str) -> Option<Record> {
    Some(Record::ServedBy(cluster.into()))
}

/// The same, once `eu` has granted what no cluster had.
fn granted(record: Option<Record>) -> (String, Bench) {
    let (first, mut bench) = keyed(record);
    assert_eq!(first, "find eu, find us, find ap");
    assert_eq!([0, 1, 2].map(|stop| bench.finds_nothing(stop)), ["", "", "ask eu counted"]);
    (bench.says(0, Said::Granted), bench)
}

#[test]
fn a_key_with_no_record_is_looked_for_everywhere_and_even_where_no_match_may_go() {
    let (_, mut bench) = keyed(Some(Record::Begun(1)));
    assert_eq!([bench.finds_nothing(0), bench.finds_nothing(1)], ["", ""]);
    assert_eq!(bench.on(Event::Found(2, KeyThere::Allocated)), "record ap");
    assert_eq!(bench.on(Event::OnRecord(served_by("ap"))), "tell ap");
}

#[test]
fn a_record_names_the_one_cluster_to_ask_until_that_says_the_match_has_ended() {
    let (first, mut cut_off) = keyed(served_by("ap"));
    assert_eq!(first, "find ap");
    assert_eq!(cut_off.on(Event::Found(2, KeyThere::Unreached)), "Done(Failed(2))");
    assert_eq!(keyed(served_by("ap")).1.finds_nothing(2), "find eu, find us, find ap");
}

#[test]
fn redis_settles_a_race_and_where_it_cannot_the_clusters_are_asked_again() {
    for (then, next) in [
        (served_by("eu"), "tell eu"),
        (served_by("us"), "Done(Raced)"),
        (Some(Record::Begun(2)), "find us, find ap"),
        (None, "find us, find ap"),
    ] {
        let (first, mut bench) = granted(Some(Record::Begun(1)));
        assert_eq!([first, bench.on(Event::OnRecord(then))], ["record eu", next]);
    }
    let (first, mut bench) = granted(None);
    assert_eq!([first, bench.on(Event::OnRecord(None))], ["Recall", "find us, find ap"]);
    assert_eq!([bench.finds_nothing(1), bench.finds_nothing(2)], ["", "tell eu"]);
}

#[test]
fn a_leftover_is_not_told_while_a_renamed_cluster_that_served_the_key_may_be_out_of_reach() {
    let mut bench = Bench::new(0, None, |plan| plan.has_key = true);
    bench.on(Event::Start);
    assert_eq!(bench.on(Event::OnRecord(served_by("europe"))), "find eu, find us, find ap");
    bench.on(Event::Found(0, KeyThere::Unreached));
    bench.on(Event::Found(1, KeyThere::Allocated));
    assert_eq!(bench.finds_nothing(2), "Done(Failed(0))");
}
