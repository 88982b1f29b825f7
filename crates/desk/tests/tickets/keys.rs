//! One key, when another replica has it too.

use std::time::Duration;

use muster_desk::*;
use muster_model::*;

use crate::bench::*;

const KEY: KeyReceipt = KeyReceipt { hash: 1, fingerprint: 1 };

/// As another replica leaves a Ready server.
fn rival(name: &str, version: u64) -> Server {
    granted(&server(name, State::Ready, 1), &whole(), Some(1), version)
}

fn list(bench: &mut Bench, servers: impl IntoIterator<Item = Server>) {
    bench.step(Event::Listing(Text::default()));
    servers.into_iter().for_each(|server| bench.see(server));
    bench.step(Event::Listed(Text::default(), Version(bench.version)));
}

#[test]
fn a_grant_is_told_when_the_watch_reaches_it_and_only_if_it_was_the_first() {
    for (others_version, told, shut_down) in [(2, "b:0", "a"), (4, "a:0", "b")] {
        let mut bench = Bench::with(&["a", "b"]);
        let ticket = bench.ask_with_key(&whole(), 1, None);
        let mut changes = [bench.commit_unseen("a", 3), rival("b", others_version)];
        assert_eq!(bench.told([ticket]), ["pending"]);
        changes.sort_by_key(|server| server.meta.version);
        changes.into_iter().for_each(|server| bench.see(server));
        assert_eq!(bench.told([ticket]), [told]);

        // Another's duplicate is left to its writer at first.
        assert_eq!(bench.calls.contains_key("a"), !bench.calls.is_empty());
        bench.pass(1000);
        bench.commit_all();
        assert_eq!(bench.stored(shut_down).status.state, State::Shutdown);
        assert_eq!(bench.stored(&told[..1]).status.state, State::Allocated);
    }
}

#[test]
fn a_dry_run_takes_no_duplicate_back() {
    let mut bench = Bench::new(Config { is_dry_run: true, ..CONFIG }, &["a", "b"]);
    bench.see(rival("a", 2));
    bench.see(rival("b", 3));
    bench.pass(10_000);
    assert!(bench.calls.is_empty());
}

#[test]
fn with_a_stalled_watch_a_key_is_in_doubt_and_no_more_servers_are_taken() {
    let mut bench = Bench::with(&["a", "b"]);
    let first = bench.ask_with_key(&whole(), 1, None);
    let stored = bench.commit_unseen("a", 2);
    bench.pass(4000);
    let [retry, other] = [1, 2].map(|key| bench.ask_with_key(&whole(), key, None));
    assert_eq!(bench.told([first, retry, other]), ["InDoubt", "pending", "Unavailable"]);
    assert!(bench.calls.is_empty());
    bench.see(stored);
    bench.reply("a", Reply::ReadFailed);
    assert_eq!(bench.told([retry]), ["a:0"]);
}

#[test]
fn two_grants_that_one_list_shows_are_neither_told_nor_taken_back_until_a_release() {
    let mut bench = Bench::with(&["a", "b"]);
    list(&mut bench, [rival("a", 9), rival("b", 5)]);
    let retry = bench.ask_with_key(&whole(), 1, None);
    bench.pass(4000);
    assert_eq!((bench.told([retry]), bench.calls.len()), (["InDoubt"], 0));
    bench.release(&whole(), 1);
    bench.commit_all();
    assert_eq!(["a", "b"].map(|name| bench.stored(name).status.state), [State::Shutdown; 2]);
}

#[test]
fn a_grant_that_a_list_adds_is_a_duplicate_only_if_the_known_one_lasted() {
    for (has_lasted, state) in [(true, State::Shutdown), (false, State::Allocated)] {
        let mut bench = Bench::with(&["a", "b"]);
        bench.see(rival("a", 2));
        let known = if has_lasted { rival("a", 2) } else { server("a", State::Ready, 3) };
        list(&mut bench, [rival("b", 4), known]);
        bench.pass(1000);
        bench.commit_all();
        assert_eq!(bench.stored("b").status.state, state);
    }
}

#[test]
fn the_loser_of_a_race_sees_what_won_before_it_takes_another_server() {
    let mut bench = Bench::with(&["a", "b"]);
    let ticket = bench.ask_with_key(&whole(), 1, None);
    bench.end_write("a", Err(WriteError::Conflict));
    bench.pass(100);
    bench.reply("a", Reply::Read(Some(rival("a", 2).into())));
    assert!(bench.calls.is_empty());
    bench.see(rival("a", 2));
    bench.reply("a", Reply::ReadFailed);
    assert_eq!(bench.told([ticket]), ["a:0"]);
}

#[test]
fn a_server_with_no_room_for_a_key_fits_again_when_its_keys_have_lasted() {
    let mut hub = rival("a", 2);
    let ledger = std::sync::Arc::make_mut(hub.ledger.as_mut().unwrap());
    let first = KeyedGrant::clone(&ledger.grants[0]);
    let more =
        (2..4000).map(|hash| KeyedGrant { key: KeyReceipt { hash, ..KEY }, ..first.clone() });
    ledger.grants.extend(more);
    let mut bench = Bench::with(&[]);
    bench.see(hub);
    let until = bench.now.instant + Duration::from_secs(600);
    let tickets = [(5000, None), (5001, Some(until))]
        .map(|(key, until)| bench.ask_with_key(&seat(), key, until));
    bench.pass(120_000);
    assert_eq!((bench.told(tickets), bench.calls.len()), (["NoServer", "pending"], 0));
    bench.pass(15_000);
    bench.commit_all();
    assert_eq!(bench.told([tickets[1]]), ["a:1"]);
}

#[test]
fn a_release_is_remembered_while_its_server_lists_it_and_for_a_whole_life_after() {
    let mut bench = Bench::with(&["a"]);
    bench.ask_with_key(&whole(), 1, None);
    bench.release(&whole(), 1);
    bench.commit_all();
    let remembered = [16, 14, 2].map(|minutes: u64| {
        bench.pass(minutes * 60_000);
        // Another release has the old ones looked at.
        bench.ask_with_key(
            &whole(),
            minutes.into(),
            Some(bench.now.instant + Duration::from_secs(9)),
        );
        bench.release(&whole(), minutes.into());
        let lookup = bench.look_up(1, Some(0));
        bench.step(Event::Gone("a".into()));
        bench.told([lookup])[0].to_owned()
    });
    assert_eq!(remembered, ["Released a", "Released a", "Unknown"]);
}

#[test]
fn a_waiter_whose_key_held_it_up_finds_the_servers_that_came_meanwhile() {
    // So many that to look at them all takes more than one step.
    let mut bench = Bench::with(&[]);
    (0..17_000).for_each(|n| bench.see(server(&format!("busy{n}"), State::Allocated, 1)));
    let mut request = whole();
    request.selectors[0].counters = seat().selectors[0].counters.clone();
    let waiter = bench.ask_with_key(&request, 1, Some(bench.now.instant + Duration::from_secs(60)));
    let search = |bench: &mut Bench| (0..10).for_each(|_| bench.pass(1));
    search(&mut bench);
    // Another selector's search takes the place of this one's.
    bench.ask(whole());
    search(&mut bench);
    assert_eq!(bench.desk.waiting(), 1);
    bench.step(Event::Listing(Text::default()));
    bench.see(server("a", State::Ready, 2));
    bench.step(Event::Listed(Text::default(), Version(2)));
    search(&mut bench);
    bench.commit_all();
    assert_eq!(bench.told([waiter]), ["a:0"]);
}
