//! The real time, for what takes it as an argument.

use std::time::Instant;

use jiff::Timestamp;
use muster_policy::Now;

pub(crate) fn now() -> Now {
    Now { instant: Instant::now(), time: Timestamp::now() }
}
