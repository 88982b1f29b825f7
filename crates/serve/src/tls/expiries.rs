//! When the certificates that callers show run out. A server lists only their CA, and a copy that
//! was handed to a matchmaker is not renewed with its Secret.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use metrics::gauge;
use parking_lot::Mutex;
use x509_parser::certificate::Validity;

use super::EXPIRY;

/// A certificate that lasts less than this is renewed by a program, and always near its end.
const SHORT_LIVED_SECONDS: i64 = 45 * 86_400;
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
const MOST_REMEMBERED: usize = 64;

/// By expiry: when it was last in use, and what its open connections hold.
#[derive(Default)]
pub(super) struct Expiries(Mutex<BTreeMap<i64, (Instant, InUse)>>);

pub(super) type InUse = Arc<()>;

impl Expiries {
    pub fn see(&self, validity: &Validity) -> InUse {
        let (start, end) = (validity.not_before.timestamp(), validity.not_after.timestamp());
        if end - start < SHORT_LIVED_SECONDS {
            return InUse::default();
        }
        let mut seen = self.0.lock();
        let (last_used, in_use) = seen.entry(end).or_insert((Instant::now(), InUse::default()));
        *last_used = Instant::now();
        let in_use = in_use.clone();
        if seen.len() > MOST_REMEMBERED {
            seen.pop_last();
        }
        in_use
    }

    pub fn mirror(&self) {
        let mut seen = self.0.lock();
        seen.retain(|_, (last_used, in_use)| {
            if Arc::strong_count(in_use) > 1 {
                *last_used = Instant::now();
            }
            last_used.elapsed() < REMEMBERED_FOR
        });
        if let Some(soonest) = seen.keys().next() {
            gauge!(EXPIRY, "certificate" => "caller").set(*soonest as f64);
        }
    }
}
