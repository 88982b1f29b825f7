//! Which server a request gets, and what the request does to it.
//!
//! A [`Request`] is a list of [`Selector`]s, a [`Ranking`] and some [`Actions`]. The [`Index`] holds
//! every server and yields one selector's matches, best first. Nothing here does I/O.

mod actions;
mod budget;
mod census;
mod cohorts;
mod demand;
mod fleets;
mod grant;
mod groups;
mod index;
mod misfit;
mod position;
mod request;
mod room;
mod selector;
mod take_back;
mod view;

pub use actions::{Actions, CounterAction, ListAction};
pub use budget::Budget;
pub use census::Census;
pub use cohorts::Tier;
pub use demand::demand;
pub use grant::{Seated, Stamp};
pub use index::{Bookmark, Candidate, Index, Later, Page, Route, Sample, Search};
pub use misfit::{misfit, too_large};
pub use request::{Handling, Ranking, Request};
pub use room::Room;
pub use selector::{Bounds, CounterTerm, ListTerm, Selector, Wanted};
pub use take_back::TakenBack;
