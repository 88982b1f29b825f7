//! Reads keys and grants as they were stored in `v1`. The server's next write stores them anew.
//!
//! The receipts had a word `k<key>.<request>` for each key, and `muster.dev/grants` had these:
//!
//! - `g<key>:<changes>:<marks>`: what one grant added.
//! - `o<key>.<mark>`: this grant took the server when it was Ready, and left the
//!   `agones.dev/last-allocated` that has this mark.
//! - `r<key>.<request>`: a key that was released.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Added, Format, KeyHash, KeyReceipt, KeyedGrant, Ledger, counts, tallies_mark, value_marks,
};
use crate::{
    Allocation, Mark, Server,
    mark::{hex_list, hex_pairs},
};

fn keys(text: &str, tag: char) -> impl Iterator<Item = KeyReceipt> {
    hex_pairs(text, tag).filter_map(|(hash, request)| {
        Some(KeyReceipt { hash, fingerprint: request.try_into().ok()? })
    })
}

fn added(word: &str) -> Option<(KeyHash, Added)> {
    let (key, rest) = word.strip_prefix('g')?.split_once(':')?;
    let (changes, marks) = rest.split_once(':')?;
    let added = Added::new(hex_list(changes, u64::cast_signed)?, hex_list(marks, Mark)?);
    Some((u128::from_str_radix(key, 16).ok()?, added))
}

fn sum(numbers: impl Iterator<Item = i64>) -> i128 {
    numbers.map(i128::from).sum()
}

/// Adds to the server's ledger what these two annotations say.
pub(crate) fn read_v1(server: &mut Server, receipts: &str, grants: &str) {
    if grants.is_empty() && keys(receipts, 'k').next().is_none() {
        return;
    }
    let mut recorded = BTreeMap::from_iter(grants.split(' ').filter_map(added));
    let (counts, time) = (counts(&server.status), server.match_began().unwrap_or(0));
    // Nothing recorded the counts, so only their sum can show that one has been lowered.
    let unaccounted = sum(counts.iter().copied()) - sum(recorded.values().flat_map(Added::changes));
    let is_granted =
        |mark| recorded.values().any(|added: &Added| added.marks().any(|own| own == mark));

    let mut ledger = server.ledger.take().map_or_else(Ledger::default, Arc::unwrap_or_clone);
    for (key, value) in server.meta.annotations.iter() {
        if is_granted(Mark::of(&["annotation", key])) {
            ledger.annotations.push(Mark::of(&[key, value]));
        }
    }
    let stamp = server.last_allocated().map(|stamp| Mark::of(&[stamp]));
    if let Some(stamp) = stamp.filter(|stamp| hex_pairs(grants, 'o').any(|(_, o)| o == stamp.0)) {
        server.receipts.allocation =
            Some(Allocation { match_began: time, stamp, rejoined: vec![] });
        let is_unused = unaccounted == 0 && value_marks(&server.status).all(is_granted);
        ledger.unused = is_unused.then(|| tallies_mark(&server.status));
    }
    for key in keys(receipts, 'k') {
        let added = recorded.remove(&{ key.hash });
        ledger.add_grant(KeyedGrant {
            key,
            time,
            format: if added.is_some() { Format::V1 } else { Format::KeyOnly },
            added: added.unwrap_or_default(),
            is_count_in_doubt: unaccounted < 0,
            may_have_ended: false,
            needs_acknowledgement: false,
        });
    }
    ledger.released.extend(keys(grants, 'r'));
    if ledger.counts.is_empty() {
        ledger.counts = counts;
    }
    server.ledger = Some(Arc::new(ledger));
}
