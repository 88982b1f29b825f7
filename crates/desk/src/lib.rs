//! Where each request is given a server. The desk does no I/O and reads no clock: an [`Event`] and
//! the time go into [`Desk::step`], and [`Effect`]s come out.
//!
//! A request is a *ticket*, and `desk` routes it among its parts. `keys` says whether its
//! `Idempotency-Key` has a server already. `lanes` picks a server and writes it; the cluster's
//! conditional write is the arbiter, and when that says no, the ticket picks again. A ticket that
//! finds nothing is refused, or joins the `waiters`. Where a rule says so, a grant waits among the
//! `acknowledgements` until its game is ready. `lookups` only watch.
//!
//! No part changes another. Each returns what happens `next`, and the desk takes that to the right one.

mod acknowledged;
mod acknowledgements;
mod alarms;
mod desk;
mod keys;
mod lanes;
mod limits;
mod lookups;
mod moment;
mod next;
mod protocol;
mod ticket;
mod waiters;

pub use desk::Desk;
pub use limits::LONGEST_ANSWER;
pub use protocol::*;
