//! Which server a request gets, and what the request does to it.
//!
//! A [`Request`] is a list of [`Selector`]s, a [`Ranking`] and some [`Actions`]. The [`Index`] holds
//! every server and yields one selector's matches, best first. Nothing here does I/O.

mod actions;
mod census;
mod clusters;
mod demand;
mod groups;
mod index;
mod request;
mod selector;
mod view;

pub use actions::{Actions, CounterAction, ListAction};
pub use census::Census;
pub use clusters::draw_clusters;
pub use demand::demand;
pub use index::Index;
pub use request::{Ranking, Request};
pub use selector::{Bounds, CounterTerm, ListTerm, Selector, Wanted};
