//! Reads a request's headers, which gRPC calls metadata.

use std::time::Duration;

use http::HeaderMap;
use muster_model::{Problem, Text};
use muster_placement::{Latencies, Ping};
use muster_wire::headers::{LATENCIES, Preferences};
use sfv::{BareItem, Dictionary, Item, ListEntry, Parser};

const MAX_KEY_BYTES: usize = 255;
const MAX_LATENCIES_BYTES: usize = 8 << 10;

pub(super) fn preferences(headers: &HeaderMap) -> Result<Preferences, Problem> {
    Preferences::read(headers.get_all("prefer").iter().map(|line| line.as_bytes()))
}

/// Reads `Muster-Latencies`. RFC 8941 has no capitals in a key, and a cluster's name may.
pub(super) fn latencies(
    headers: &HeaderMap,
    preferences: Preferences,
) -> Result<Option<Latencies>, Problem> {
    let Preferences { max_latency: max, good_latency: good, .. } = preferences;
    let lines = Vec::from_iter(headers.get_all(LATENCIES).iter().map(|line| line.as_bytes()));
    if lines.is_empty() {
        let why = "max-latency and good-latency need the header Muster-Latencies";
        return Problem::unless(max.or(good).is_none(), "Prefer", why).map(|()| None);
    }
    let wrong = |why: &dyn std::fmt::Display| {
        Problem::new(
            "Muster-Latencies",
            format!("{why}; write milliseconds, as in eu=23, us=(95 88 102)"),
        )
    };
    let text = lines.join(&b","[..]).to_ascii_lowercase();
    Problem::unless(text.len() <= MAX_LATENCIES_BYTES, "Muster-Latencies", "is over 8 KiB")?;
    let text = with_short_numbers(&String::from_utf8_lossy(&text));
    let entries: Dictionary = Parser::new(&text).parse().map_err(|error| wrong(&error))?;
    let listed = |entry: &ListEntry| match entry {
        ListEntry::InnerList(list) => Some(list.items.len()),
        ListEntry::Item(_) => None,
    };
    let party = entries.values().filter_map(listed).max();
    let millis = |Item { bare_item, .. }: &Item| match bare_item {
        BareItem::Integer(whole) => Some(i64::from(*whole) as f64),
        BareItem::Decimal(decimal) => Some(f64::from(*decimal)),
        _ => None,
    };
    let pings = entries.iter().map(|(name, entry)| {
        let players = match entry {
            ListEntry::Item(item) => std::slice::from_ref(item),
            ListEntry::InnerList(list) => &list.items,
        };
        let players: Option<Vec<_>> =
            players.iter().map(|item| millis(item).filter(|ms| *ms >= 0.0)).collect();
        let is_partial = listed(entry).is_some() && listed(entry) < party;
        let ping = players.as_deref().and_then(Ping::of).map(|ping| Ping { is_partial, ..ping });
        let why = || wrong(&format_args!("{} has no ping", Problem::quote(name.as_str())));
        Ok((name.as_str().into(), ping.ok_or_else(why)?))
    });
    let pings: Vec<_> = pings.collect::<Result<_, Problem>>()?;
    if pings.is_empty() {
        Err(wrong(&"is empty"))
    } else {
        Ok(Some(Latencies { pings, max, good }))
    }
}

/// RFC 8941 allows three decimals and no exponent, and programs print floats with more.
fn with_short_numbers(text: &str) -> String {
    const MARKS: [char; 7] = ['=', '(', ')', ',', ';', ' ', '\t'];
    let shorten = |piece: &str| {
        let (word, mark) = piece.split_at(piece.trim_end_matches(MARKS).len());
        match word.parse::<f64>() {
            Ok(number) if number.is_finite() && mark != "=" => format!("{number:.3}{mark}"),
            _ => piece.to_owned(),
        }
    };
    text.split_inclusive(MARKS).map(shorten).collect()
}

/// A header between clusters, if it is there and is short text.
pub(super) fn short<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().filter(|text| text.len() <= MAX_KEY_BYTES)
}

/// Reads `Idempotency-Key`, with or without the quotes that its draft standard has.
pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<Text>, Problem> {
    let mut lines = headers.get_all("idempotency-key").iter();
    let Some(line) = lines.next() else { return Ok(None) };
    Problem::unless(lines.all(|other| other == line), "Idempotency-Key", "is given twice")?;
    let key = line.to_str().unwrap_or_default().trim_matches(['"', ' ']);
    let valid = (1..=MAX_KEY_BYTES).contains(&key.len());
    Problem::unless(valid, "Idempotency-Key", "must be 1 to 255 printable ASCII characters")?;
    Ok(Some(key.into()))
}

pub(super) fn grpc_timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

/// The caller's `X-Request-Id`, or a new one.
pub(super) fn request_id(headers: &HeaderMap) -> String {
    match headers.get("x-request-id") {
        Some(id) => String::from_utf8_lossy(id.as_bytes()).chars().take(128).collect(),
        None => uuid::Uuid::new_v4().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    fn lines(name: &'static str, values: &[&str]) -> HeaderMap {
        let value = |text: &str| HeaderValue::from_bytes(text.as_bytes()).unwrap();
        values.iter().map(|text| (name.parse().unwrap(), value(text))).collect()
    }

    #[test]
    fn latencies_are_for_the_match_or_for_each_player() {
        let read = |values: &[&str]| latencies(&lines(LATENCIES, values), Preferences::default());
        let given = ["EU=23.5", "us=(90 8e1 130.00000001), sg=41.66666793823242, hk=(2.0E+1)"];
        let pings = read(&given).unwrap().unwrap().pings;
        let wanted = [
            ("eu".into(), Ping { worst: 23.5, mean: 23.5, is_partial: false }),
            ("us".into(), Ping { worst: 130.0, mean: 100.0, is_partial: false }),
            ("sg".into(), Ping { worst: 41.667, mean: 41.667, is_partial: false }),
            ("hk".into(), Ping { worst: 20.0, mean: 20.0, is_partial: true }),
        ];
        assert_eq!(pings, wanted);
        for bad in [
            "",
            "eu",
            "eu=23ms",
            "eu=-1",
            "eu=nan",
            "eu=inf",
            "eu=1e99",
            "eu=()",
            "eu=(1, 2)",
            "eu: 23",
            "eu=\"23\"",
            "é=1",
        ] {
            assert_eq!(read(&[bad]).unwrap_err().field, "Muster-Latencies", "{bad}");
        }
    }

    #[test]
    fn a_key_is_one_short_ascii_string() {
        let key = |values: &[&str]| idempotency_key(&lines("idempotency-key", values));
        assert_eq!(key(&["\"m-1\""]), Ok(Some("m-1".into())));
        for bad in [&[""][..], &["é"], &["a", "b"], &[&"k".repeat(256)]] {
            assert!(key(bad).is_err(), "{bad:?}");
        }
    }
}
