use serde_json::{Value, json};

use super::*;
use crate::{LAST_ALLOCATED, List, Map, Receipts, Server};

fn grant(n: u128, time: i64) -> KeyedGrant {
    KeyedGrant {
        key: KeyReceipt { hash: (1 << 95) + n, fingerprint: u32::MAX },
        time: 1_800_000_000_000 + time,
        added: Added::new([1], [Mark::of_value("players", &n.to_string())]),
        format: Format::Current,
        is_count_in_doubt: false,
        may_have_ended: false,
        needs_acknowledgement: false,
    }
}

fn stored(annotations: Value, count: i64, players: &[&str]) -> Server {
    let status = json!({
        "state": "Allocated",
        "counters": {"seats": {"count": count, "capacity": 9}},
        "lists": {"players": {"capacity": 9, "values": players}},
    });
    serde_json::from_value(json!({"metadata": {"annotations": annotations}, "status": status}))
        .unwrap()
}

#[test]
fn the_stored_form_is_stable_and_a_damaged_one_is_dropped() {
    let status = stored(json!({}), 2, &["1"]).status;
    let mut ledger = Ledger::unused(&status);
    ledger.add_grant(KeyedGrant { is_count_in_doubt: true, ..grant(1, 0) });
    ledger.add_grant(KeyedGrant { may_have_ended: true, format: Format::V1, ..grant(2, -5) });
    ledger.add_release(KeyReceipt { hash: 0xef, fingerprint: 5 });
    ledger.annotations.push(Mark::of(&["map", "dust"]));
    ledger.note_own(&status);
    let text = "v2 AoAAAAAAAAAAAAAAAf////+AwOKF42gBAgGIfSy6N1MAAYAAAAAAAAAAAAAAAv////8JAQIBkX0sukFTAQIBAAAAAAAAAAAAAADvAAAABQF/sWgddooBBAEBvXuPJ1Y";
    assert_eq!(ledger.to_string(), text);
    assert_eq!(Ledger::parse(text), Some(ledger));
    assert_eq!([Ledger::parse(&text[..40]), Ledger::parse("v2 é")], [None, None]);
}

#[test]
fn a_key_lasts_two_minutes_and_as_long_as_its_player_is_listed() {
    let lists = Map::from_iter([("players", List { capacity: 9, values: vec!["7".into()] })]);
    let status = Status { lists, ..Status::default() };
    let mut ledger = Ledger::default();
    (0..1000).for_each(|n| ledger.add_grant(grant(n, n as i64 * 120)));
    assert_eq!(ledger.make_way(&status, 0, grant(0, 120_000).time), 0);
    assert!(ledger.to_string().len() < 40 * 1000);
    ledger.add_grant(grant(1000, 600_000));
    assert_eq!(ledger.make_way(&status, 0, grant(0, 600_000).time), 745);
    let kept = |n| ledger.grant_of(grant(n, 0).key.hash).is_some();
    assert_eq!([6, 7, 745, 746].map(kept), [false, true, false, true]);
}

#[test]
fn old_keys_make_way_before_a_hub_is_too_large_for_its_sidecar() {
    let players = Vec::from_iter((0..1000).map(|n| n.to_string().into()));
    let lists = Map::from_iter([("players", List { capacity: 1000, values: players })]);
    let (status, mut ledger) = (Status { lists, ..Status::default() }, Ledger::default());
    (0..1000).for_each(|n| ledger.add_grant(grant(n, n as i64 * 1000)));
    let now = grant(0, 1_000_000).time;
    assert_eq!([5000, 70_000].map(|others| ledger.make_way(&status, others, now)), [0, 0]);
    ledger.make_way(&status, 39_000, now);
    assert!((15_000..64 * 1024 - 41_000).contains(&ledger.to_string().len()));
    ledger.make_way(&status, 64_000, now);
    assert_eq!(ledger.grants.len(), 129);
    assert_eq!(size_of::<KeyedGrant>(), 56);
}

#[test]
fn a_server_is_full_until_its_keys_have_lasted_long_enough() {
    let mut ledger = Ledger::default();
    let has_room = |ledger: &Ledger, time| ledger.has_room(0, grant(0, time).time);
    while has_room(&ledger, 0) {
        ledger.grants.push(grant(ledger.grants.len() as u128, 0));
    }
    assert!(ledger.grants.len() > 2500 && ledger.to_string().len() <= ledger.size_bound());
    assert!(!has_room(&ledger, 120_000) && has_room(&ledger, 131_000));
}

#[test]
fn keys_and_grants_of_v1_are_read_whole() {
    let stamp = "2026-01-01T00:00:00Z";
    let marks = [Mark::of_value("players", "ann"), Mark::of(&["annotation", "password"])];
    let grants = format!(
        "v1 gab:2:{:x},{:x} g1:z: é oab.{:x} ref.5",
        marks[0].0,
        marks[1].0,
        Mark::of(&[stamp]).0
    );
    let annotations = json!({
        Receipts::ANNOTATION: "v1 w1.2 kab.7 kcd.8", Ledger::V1_ANNOTATION: grants,
        LAST_ALLOCATED: stamp, "password": "x",
    });
    let server = stored(annotations.clone(), 2, &["ann"]);
    let ledger = server.ledger.as_deref().unwrap();
    let [first, second] = &ledger.grants[..] else { panic!("{ledger:?}") };
    assert_eq!((first.key, first.format), (KeyReceipt { hash: 0xab, fingerprint: 7 }, Format::V1));
    assert_eq!(first.added, Added::new([2], marks));
    assert_eq!((second.key.hash, second.format), (0xcd, Format::KeyOnly));
    assert_eq!(ledger.released, [KeyReceipt { hash: 0xef, fingerprint: 5 }]);
    assert_eq!(ledger.annotations, [Mark::of(&["password", "x"])]);
    assert!(ledger.unused.is_some() && !first.is_count_in_doubt);
    assert_eq!(Ledger::parse(&ledger.to_string()).as_ref(), Some(ledger));

    let changed = stored(annotations, 1, &["ann", "bob"]).ledger.unwrap();
    assert!(changed.unused.is_none() && changed.grants[0].is_count_in_doubt);
}
