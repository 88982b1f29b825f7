//! Whether the grants and the stored servers agree.

use std::collections::{BTreeSet, HashMap};

use crate::workload::Kind;

/// Grants, by the server's name.
pub type Taken = HashMap<String, i64>;

/// Whole servers that were granted again, which the replies alone reveal.
pub fn repeats(granted: &Taken, kind: Kind) -> u64 {
    let again = granted.values().filter(|_| kind == Kind::Whole);
    again.map(|grants| grants.abs_diff(1)).sum()
}

/// Grants that were not stored, and stored allocations that no caller was told of.
pub fn mismatches(granted: &Taken, before: &Taken, after: &Taken) -> u64 {
    let count = |taken: &Taken, name| taken.get(name).copied().unwrap_or(0);
    let names: BTreeSet<_> = granted.keys().chain(after.keys()).collect();
    let stored = |name| count(after, name).saturating_sub(count(before, name));
    names.into_iter().map(|name| count(granted, name).abs_diff(stored(name))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(counts: &[(&str, i64)]) -> Taken {
        counts.iter().map(|(name, count)| (name.to_string(), *count)).collect()
    }

    #[test]
    fn a_lost_grant_and_a_stranded_server_are_each_a_mismatch() {
        let (before, after) = (taken(&[("a", 5)]), taken(&[("a", 7), ("b", 1)]));
        assert_eq!(mismatches(&taken(&[("a", 2), ("b", 1)]), &before, &after), 0);
        assert_eq!(mismatches(&taken(&[("a", 3), ("c", 1)]), &before, &after), 3);
    }

    #[test]
    fn only_whole_servers_cannot_be_granted_twice() {
        let granted = taken(&[("a", 3), ("b", 1)]);
        assert_eq!((repeats(&granted, Kind::Whole), repeats(&granted, Kind::Seats)), (2, 0));
    }
}
