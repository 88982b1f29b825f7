//! Exports as tools and people really write them give one trace, or an error that names the cause.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use jiff::Timestamp;
use muster_trace::{Choices, DateOrder, Game, Surge, Trace};

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn clean() -> Trace {
    let samples = [("2027-03-13T17:00Z", 9234.0), ("2027-03-13T18:00Z", 12_050.0)];
    Trace::of_players(samples.map(|(at, players)| (time(at), players))).unwrap()
}

fn read(text: &str) -> Result<Trace, String> {
    Trace::read(text.as_bytes(), &Choices::default()).map(without_notes)
}

fn without_notes(mut trace: Trace) -> Trace {
    trace.notes.clear();
    trace
}

fn game(match_seconds: u64) -> Game {
    let players_per_server = 10.try_into().unwrap();
    Game { players_per_server, match_length: Duration::from_secs(match_seconds) }
}

#[test]
fn times_are_read_however_they_are_spelt() {
    for [first, second] in [
        ["2027-03-13 17:00:00", "2027-03-13 18:00:00"],
        ["2027-03-13T18:00:00+01:00", "2027-03-13T18:00:00.000Z"],
        ["2027-03-13 17:00:00 UTC", "2027-03-13 19:00:00 +0100"],
        ["2027/3/13 17:00", "2027/3/13 18:00"],
        ["13/03/2027 17:00", "13/03/2027 18:00"],
        ["13.03.27 17:00", "13.03.27 18:00"],
        ["3/13/2027 5:00 PM", "3/13/2027 6:00:00 p.m."],
        ["13-Mar-2027 17:00", "13 March 2027 18:00"],
        ["\"Mar 13, 2027, 5:00 PM\"", "\"Saturday, March 13th, 2027 at 6:00pm\""],
        ["\"Sat, 13 Mar 2027 17:00:00 GMT\"", "\"Sat, 13 Mar 2027 18:00:00 GMT\""],
        ["1804957200", "1804960800"],
        ["1804957200000", "1804960800000"],
        ["46459.708333333", "46459.75"],
    ] {
        assert_eq!(
            read(&format!("time,players\n{first},9234\n{second},12050\n")),
            Ok(clean()),
            "{first}"
        );
    }
}

#[test]
fn layouts_and_numbers_are_read_alike() {
    for layout in [
        "A,9234\nB,12050",
        "Time;Players\r\nA;9.234\r\nB;12.050\r\n",
        "sep=;\nTime;Players\nA;9234,0\nB;12 050\n",
        "Time\tPlayers\nA\t9,234\nB\t12,050\n",
        "Time | Players\nA | 9'234\nB | 1.205e4\n",
        "Arena players, last week\nExported by ops\n\nTime,Players,,\nA,\"9,234\",,\n,,,\nB,\"12,050\",,\nTotal,21284\n",
        "# a remark\nplayers,time\n12050,B\n9234,A\n9234,A\n",
        "id,time,region,Peak players\n1,A,eu,9234\nid,time,region,Peak players\n2,B,eu,12050\n",
        "date,hour,ccu\n2027-03-13,17:00,9234\n2027-03-13,18:00,12050\n",
        "time,players\nA,9234\n2027-03-13 17:20,\n2027-03-13 17:40,N/A\nB,12050\n",
    ] {
        let text = layout.replace("\nA", "\n2027-03-13 17:00").replace("\nB", "\n2027-03-13 18:00");
        let text = text.replace("A,9", "2027-03-13 17:00,9").replace(",A", ",2027-03-13 17:00");
        let text = text.replace(",B", ",2027-03-13 18:00");
        assert_eq!(read(&text), Ok(clean()), "{text}");
    }
}

#[test]
fn what_is_left_out_or_bridged_is_noted() {
    let text = "time,players\n0,5\n60,\n120,7.250\nTotal,12\n";
    let notes = Trace::read(text.as_bytes(), &Choices::default()).unwrap().notes.join("\n");
    assert!(notes.contains("line 4: \"7.250\" and the like are read as thousands"), "{notes}");
    assert!(notes.contains("line 5 and those after") && notes.contains("1 blank"), "{notes}");
}

#[test]
fn what_is_ambiguous_or_broken_is_an_error_that_names_the_cause() {
    for (text, cause) in [
        ("", "has no column of times"),
        ("time,players\n2027-03-13,5\n", "at least two"),
        (
            "t,p\n03/04/2027,5\n04/04/2027,6\n",
            "line 2: \"03/04/2027\" may have the day or the month",
        ),
        ("t,p\n2027-03-01,5\n2027-02-30,6\n2027-03-03,6\n", "line 3: \"2027-02-30\" is not a time"),
        ("t,p\n2027-02-30,5\n2027-03-02,6\n2027-03-03,6\n", "line 2: \"2027-02-30\" is not a time"),
        ("t,p\n2027-03-02,6\n2027-03-03,6\n2027-02-30,5\n", "line 4: \"2027-02-30\" is not a time"),
        ("t,p\n2027-03-01,5\n2027-03-02,many\n", "line 3: \"many\" is not a number"),
        ("t,p\n2027-03-01,5\n2027-03-02,-6\n", "line 3: \"-6\" is not a number"),
        ("t,p\n2027-03-01,9,234\n2027-03-02,6\n", "line 2 has more cells than the heading"),
        ("t,p\n2027-03-01,5\n2027-03-01,6\n", "has both 5 and 6 players"),
        ("t,eu,us\n2027-03-01,5,1\n2027-03-02,6,2\n", "one of \"eu\", \"us\" with --series"),
        ("t,p\n202703011800,5\n202703011900,6\n", "may be a date or seconds"),
        ("t,p\n27-03-01,5\n27-03-02,6\n", "or the year first"),
        (
            "t,p\n30 Okt 2027,4\n1 Nov 2027,5\n2 Nov 2027,6\n",
            "line 2: \"30 Okt 2027\" is not a time",
        ),
        ("t,p\n2027-03-01 18:00 CET,5\n2027-03-01 19:00 CET,6\n", "CET\" is not a time"),
        ("id,x,players\n1,0,5\n2,60,6\n", "has no column of times"),
        (
            "t,at,p\n0,eu,5\n1,us,9\n60,eu,5\n61,us,9\n",
            "has rows for several series, \"eu\", \"us\"",
        ),
        ("t,p\n20270301,5\n20270302,6\n", "may be a date or seconds"),
        ("{\"status\":\"error\",\"error\":\"parse error\"}", "the query failed: \"parse error\""),
        ("{\"data\":{\"result\":[{\"value\":[1,\"2\"]}]}}", "range query"),
        ("{\"data\":{\"result\":[]}}", "no series"),
        (
            " INFO allocation selectors=\"Ready\" outcome=\"granted\" latency_ms=1\n",
            "line 1: an allocation log needs",
        ),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_choice_settles_the_column_and_the_order_of_a_date() {
    let choices = Choices { series: Some("US".into()), date_order: Some(DateOrder::Mdy) };
    let trace =
        Trace::read("t,eu,us\n03/04/2027,50,10\n04/04/2027,60,20\n".as_bytes(), &choices).unwrap();
    assert_eq!((trace.start, trace.first_servers(game(60))), (time("2027-03-04T00:00Z"), 1.0));
}

#[test]
fn a_prometheus_range_query_is_read_when_it_has_one_series_or_one_is_chosen() {
    let series = |name: &str| {
        format!(
            r#"{{"metric":{{"name":"{name}"}},"values":[[1804957200,"9234"],[1804959000,"NaN"],[1804960800.0,"12050"]]}}"#
        )
    };
    let reply = |result: String| {
        format!(r#"{{"status":"success","data":{{"resultType":"matrix","result":[{result}]}}}}"#)
    };
    assert_eq!(read(&reply(series("arena"))), Ok(clean()));
    assert_eq!(read(&format!("[{}]", series("arena"))), Ok(clean()));
    let two = reply(series("arena") + "," + &series("duel"));
    assert!(read(&two).unwrap_err().contains("\"name=arena\", \"name=duel\""));
    let choices = Choices { series: Some("duel".into()), ..Choices::default() };
    assert_eq!(Trace::read(two.as_bytes(), &choices).map(without_notes), Ok(clean()));
}

#[test]
fn players_that_cannot_be_read_are_not_passed_over_for_another_column() {
    let error = read("id,time,players\n1,2027-03-13 17:00,9.2 GiB\n2,2027-03-13 18:00,12K\n");
    assert_eq!(error.unwrap_err(), "line 2: \"9.2 GiB\" is not a number of players");
}

#[test]
fn series_that_follow_each_other_in_a_file_are_refused_if_they_cover_the_same_time() {
    let table = |minutes: [u32; 4]| {
        let rows = minutes.iter().zip(["eu", "eu", "us", "us"]);
        let rows = rows.map(|(minute, region)| format!("2027-03-13 17:{minute:02},{region},5\n"));
        read(&format!("time,note,players\n{}", String::from_iter(rows)))
    };
    assert!(table([0, 10, 1, 11]).unwrap_err().contains("several series, \"eu\", \"us\""));
    assert_eq!(table([0, 10, 20, 30]).unwrap().length(), Duration::from_mins(30));
}

#[test]
fn a_log_keeps_namespaces_apart_and_counts_no_seat_in_a_running_match() {
    let line = |(second, namespace, server): (u32, &str, &str)| {
        format!(
            r#"{{"timestamp":"2027-03-13T17:00:0{second}Z","namespace":"{namespace}","server":"{server}","selectors":"Allocated agones.dev/fleet=arena; Ready agones.dev/fleet=arena","outcome":"granted","latency_ms":0}}"#
        )
    };
    let log = [(0, "prod", "a"), (1, "prod", "a"), (2, "staging", "c"), (3, "prod", "b")];
    let log = log.map(line).join("\n");
    let series = |name: &str| {
        Trace::read(log.as_bytes(), &Choices { series: Some(name.into()), date_order: None })
    };
    assert!(series("arena").unwrap_err().contains("one of \"prod/arena\", \"staging/arena\""));
    let trace = series("prod/arena").unwrap();
    assert_eq!(Vec::from_iter(trace.arrivals(game(60), 1)), [0.0, 3.0]);
    assert_eq!(trace.notes, ["1 requests that joined a running match are left out"]);
}

#[test]
fn a_log_gives_the_times_at_which_one_fleets_requests_arrived() {
    let line = |second: u32, fleet: &str, outcome: &str, latency_ms: u32| {
        format!(
            r#"[pod/a] {{"timestamp":"2027-03-13T17:00:{second:02}Z","selectors":"Ready agones.dev/fleet={fleet}; Ready","outcome":"{outcome}","latency_ms":{latency_ms}}}"#
        )
    };
    let log = [
        r#"{"timestamp":"2027-03-13T16:00:00Z","message":"listening"}"#.to_owned(),
        line(0, "arena", "granted", 0),
        line(5, "arena", "no_server", 0).replace("fleet=arena", "fleet In(arena,duel)"),
        line(6, "arena", "invalid", 0),
        line(7, "duel", "granted", 0),
        line(9, "arena", "granted", 7500),
    ]
    .join("\n");
    assert!(read(&log).unwrap_err().contains("one of \"arena\", \"duel\" with --series"));
    let trace =
        Trace::read(log.as_bytes(), &Choices { series: Some("arena".into()), date_order: None })
            .unwrap();
    assert_eq!(Vec::from_iter(trace.arrivals(game(60), 1)), [0.0, 1.5, 5.0]);
}

#[test]
fn matches_arrive_to_replace_those_that_end_and_to_make_up_the_growth() {
    let surge: Surge = "from=1000,to=9000,after=10m,over=100s,hold=10m".parse().unwrap();
    let trace = surge.trace(Timestamp::UNIX_EPOCH);
    let arrivals = Vec::from_iter(trace.arrivals(game(100), 1));
    // 100 servers for six matches each; 500 on average for one, and 800 more; 900 for six.
    for (seconds, expected) in
        [(0.0..600.0, 600.0), (600.0..700.0, 1300.0), (700.0..1300.0, 5400.0_f64)]
    {
        let count = arrivals.iter().filter(|time| seconds.contains(*time)).count() as f64;
        assert!((count - expected).abs() < 4.0 * expected.sqrt(), "{count} in {seconds:?}");
    }
    let falling = "from=9000,to=0,after=0s,over=10s,hold=1m".parse::<Surge>().unwrap();
    assert_eq!(falling.trace(Timestamp::UNIX_EPOCH).arrivals(game(100), 1).count(), 0);
}

#[test]
fn a_part_of_a_trace_begins_at_the_level_between_its_readings() {
    let part = clean().between(time("2027-03-13T17:30Z"), Timestamp::MAX).unwrap();
    assert_eq!((part.first_servers(game(60)), part.length().as_secs()), (1064.2, 1800));
    let error = clean().between(time("2028-01-01T00:00Z"), Timestamp::MAX).unwrap_err();
    assert!(error.contains("runs from 2027-03-13T17:00:00Z"), "{error}");
}

#[test]
fn a_heading_says_which_numbers_are_times_and_what_they_count() {
    for text in [
        "hour,players\n0,5\n2,6\n",
        "players,seconds\n5,0\n6,7200\n",
        "id,minute,players\n1,0,5\n2,120,6\n",
    ] {
        let trace = read(text).unwrap();
        assert_eq!(
            (trace.length().as_secs(), trace.first_servers(game(60))),
            (7200, 0.5),
            "{text}"
        );
    }
}

#[test]
fn missing_rows_are_noted() {
    let notes =
        Trace::read("0,5\n60,5\n120,5\n9000,5\n".as_bytes(), &Choices::default()).unwrap().notes;
    assert!(
        notes.concat().contains("1 in all, the longest from 1970-01-01T00:02:00Z"),
        "{notes:?}"
    );
}

#[test]
fn games_in_rows_are_refused_with_their_names_and_one_can_be_chosen() {
    let own = "440,2027-03-13 17:00,9234,9999\n440,2027-03-13 18:00,12050,9999\n";
    for other in ["2027-03-13", "2026-01-01"] {
        let text = format!(
            "AppID,Date,AvgPlayers,PeakPlayers\n{own}570,{other} 17:00,5,6\n570,{other} 18:00,7,8\n"
        );
        assert!(read(&text).unwrap_err().contains("\"440\", \"570\": choose one with --series"));
        let choices = Choices { series: Some("440,AvgPlayers".into()), date_order: None };
        assert_eq!(Trace::read(text.as_bytes(), &choices).map(without_notes), Ok(clean()));
    }
}

#[test]
fn a_unit_is_read_as_grafana_writes_it_and_other_json_is_told_the_formats() {
    for [one, other] in
        [["9.234 K", "12.05K"], ["9234 players", "0.01205 Mil"], ["\"9,234 K\"", "\"12,05 K\""]]
    {
        assert_eq!(
            read(&format!("Time,Value\n2027-03-13 17:00,{one}\n2027-03-13 18:00,{other}\n")),
            Ok(clean())
        );
    }
    for json in
        ["[[1804957200000, 9234]]", "{\"data\": [1, 2]}", "{\"players\": 5}", "[{\"time\": 1}]"]
    {
        assert!(
            read(json).unwrap_err().contains("a CSV of times and players; or an allocation log"),
            "{json}"
        );
    }
}

#[test]
fn a_repeated_hour_a_failed_poll_and_a_row_of_units_are_mended_with_a_note() {
    let clean = "time,players,servers\n2026-10-25 01:00,1500,9\n2026-10-25 02:00,1500,9\n2026-10-25 03:00,1500,9\n";
    for (after, line, note) in [
        ("02:00,1500,9\n", "2026-10-25 02:00,1400,9\n", "2026-10-25 02:00 comes twice"),
        ("02:00,1500,9\n", "2026-10-25 01:00:07,1400,9\n", "comes twice"),
        (
            "02:00,1500,9\n",
            "2026-10-25 02:30,0,9\n",
            "failed poll, and as blank: 1 in all, the first at 2026-10-25T02:30",
        ),
        ("servers\n", "UTC,count\n", "line 2 is taken for the columns' units"),
        ("servers\n", "(UTC),[n],[n]\n", "units"),
    ] {
        let text = clean.replace(after, &format!("{after}{line}"));
        let trace = Trace::read(text.as_bytes(), &Choices::default()).unwrap();
        assert!(trace.notes.join("; ").contains(note), "{line}: {:?}", trace.notes);
        assert_eq!(Ok(without_notes(trace)), read(clean), "{line}");
    }
    let quiet = Trace::read(
        &b"t,players\n2027-03-01,3\n2027-03-02,0\n2027-03-03,4"[..],
        &Choices::default(),
    );
    assert_eq!(quiet.unwrap().notes, [""; 0]);
}

#[test]
fn a_short_unit_scales_the_times_and_does_not_choose_their_column() {
    for text in [
        "Server(s),time\n100,0\n100,600\n100,1200\n",
        "ccu min,elapsed\n100,0\n100,600\n100,1200\n",
        "time,players\nmin,count\n0,100\n10,100\n20,100\n",
    ] {
        let trace = Trace::read(text.as_bytes(), &Default::default()).unwrap();
        assert_eq!(trace.length().as_secs(), 1200, "{text}");
    }
}
