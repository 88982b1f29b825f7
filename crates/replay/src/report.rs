//! The score of one replay. Times are in seconds from the trace's start; the warm-up's are negative.

use std::{collections::BTreeMap, time::Duration};

use muster_model::Text;
use serde::Serialize;

use crate::fleet::ModelFleet;

/// The trace is cut into this many slices for the plot, each of at least a second. Slices of over an hour would
/// beat against the daily wave, so those are whole days.
const SLICES: f64 = 720.0;
const DAY: f64 = 86_400.0;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: Text,
    pub requests: u64,
    pub refused: u64,
    /// For each 24 hours from the trace's start.
    pub refused_by_day: Vec<u64>,
    pub ready_server_hours: f64,
    pub starting_server_hours: f64,
    pub allocated_server_hours: f64,
    /// With those on order. `None` if nodes were not modelled.
    pub node_hours: Option<f64>,
    /// Those of them that are in the pools of overflow Fleets.
    pub overflow_node_hours: Option<f64>,
    pub peak_nodes: Option<usize>,
    pub peak_servers: usize,
    /// How long the scaler wanted more than its maximum allows.
    pub hours_at_maximum: f64,
    /// The servers that were created, whether or not they came to play.
    pub starts: u64,
    pub starts_per_match: f64,
    /// The most Ready and starting servers at once.
    pub most_spare: usize,
    /// The requests that were granted after a wait. The times are of all that were granted.
    pub waited: u64,
    pub wait_p50_seconds: f64,
    pub wait_p95_seconds: f64,
    pub wait_p99_seconds: f64,
    pub wait_max_seconds: f64,
    #[serde(skip)]
    pub(crate) slices: Vec<Slice>,
}

impl Report {
    /// Each figure, under its heading.
    fn cells(&self) -> Vec<(&'static str, String)> {
        let hours = |hours: f64| format!("{hours:.0$}", if hours < 10.0 { 2 } else { 1 });
        let mut cells = vec![
            ("Scaler", self.name.to_string()),
            ("Refused", self.refused.to_string()),
            ("Share", format!("{:.3}%", self.refused_percent())),
        ];
        cells.extend(self.node_hours.map(|all| ("Node hours", hours(all))));
        cells.extend(self.overflow_node_hours.map(|costly| ("Overflow node hours", hours(costly))));
        cells.extend([
            ("Ready hours", hours(self.ready_server_hours)),
            ("Starting hours", hours(self.starting_server_hours)),
            ("Peak servers", self.peak_servers.to_string()),
        ]);
        cells.extend(self.peak_nodes.map(|peak| ("Peak nodes", peak.to_string())));
        cells.extend([
            ("Starts a match", format!("{:.2}", self.starts_per_match)),
            ("Waited", self.waited.to_string()),
            ("p99 wait", format!("{:.1} s", self.wait_p99_seconds)),
            ("Longest wait", format!("{:.1} s", self.wait_max_seconds)),
        ]);
        cells
    }

    /// The headings and then a row for each report, less the columns after the refusals that have only zeros.
    pub fn table(reports: &[Self]) -> Vec<Vec<String>> {
        let all = Vec::from_iter(reports.iter().map(Self::cells));
        let is_shown = |column: usize| {
            column < 3 || all.iter().any(|row| row[column].1.contains(|c| matches!(c, '1'..='9')))
        };
        let row = |cells: &Vec<(&str, String)>, part: fn(&(&str, String)) -> String| {
            Vec::from_iter(
                cells
                    .iter()
                    .enumerate()
                    .filter(|(column, _)| is_shown(*column))
                    .map(|(_, cell)| part(cell)),
            )
        };
        let headings =
            all.iter().take(1).map(|cells| row(cells, |(heading, _)| heading.to_string()));
        headings.chain(all.iter().map(|cells| row(cells, |(_, figure)| figure.clone()))).collect()
    }

    /// What its figures do not show.
    pub fn note(&self) -> Option<String> {
        let time =
            muster_model::duration::brief(Duration::from_secs_f64(self.hours_at_maximum * 3600.0));
        (self.hours_at_maximum > 0.0).then(|| {
            format!("{} was at its maximum for {time}, so that limit shapes its figures", self.name)
        })
    }

    pub fn refused_percent(&self) -> f64 {
        100.0 * self.refused as f64 / self.requests.max(1) as f64
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Slice {
    pub requests: u64,
    pub refused: u64,
    pub seconds: f64,
    /// Each count summed over those seconds.
    pub size: f64,
    pub allocated: f64,
    pub ready: f64,
    pub starting: f64,
    pub nodes: f64,
    pub overflow_nodes: f64,
    pub at_maximum: f64,
    /// The most at once.
    pub peak_size: f64,
    pub peak_ready: f64,
    pub peak_nodes: f64,
}

pub(crate) struct Score {
    end: f64,
    slice_length: f64,
    slices: Vec<Slice>,
    refused_by_day: Vec<u64>,
    /// How many waited each number of milliseconds.
    waits: BTreeMap<u64, u64>,
    clock: f64,
    /// The Fleet's count of servers created, at the start and now.
    created_before: u64,
    created: u64,
    most_spare: usize,
    peak_servers: usize,
    peak_nodes: usize,
}

impl Score {
    pub fn new(end: f64) -> Self {
        let even = end / SLICES.min(end).ceil().max(1.0);
        let slice_length = if even > 3600.0 { (even / DAY).ceil() * DAY } else { even };
        let slices = (end / slice_length - 1e-6).ceil().max(1.0);
        Self {
            end,
            slice_length,
            slices: vec![Slice::default(); slices as usize],
            refused_by_day: vec![0; (end / DAY).ceil().max(1.0) as usize],
            waits: BTreeMap::new(),
            clock: 0.0,
            created_before: 0,
            created: 0,
            most_spare: 0,
            peak_servers: 0,
            peak_nodes: 0,
        }
    }

    /// Counts the time up to `at`, in which the Fleets were as they are.
    pub fn pass(&mut self, at: f64, fleets: &[ModelFleet], is_at_maximum: bool) {
        self.created = fleets.iter().map(|fleet| fleet.created).sum();
        if at <= 0.0 || self.clock == 0.0 {
            self.created_before = self.created;
        }
        if at <= 0.0 {
            return;
        }
        let sum = |of: fn(&ModelFleet) -> usize| fleets.iter().map(of).sum::<usize>();
        let (size, allocated) = (sum(ModelFleet::size), sum(ModelFleet::allocated));
        let (ready, starting, nodes) =
            (sum(|one| one.ready), sum(ModelFleet::starting), sum(|one| one.nodes.count()));
        let overflow_nodes = nodes - fleets.first().map_or(0, |first| first.nodes.count());
        self.most_spare = self.most_spare.max(ready + starting);
        self.peak_servers = self.peak_servers.max(allocated + ready + starting);
        self.peak_nodes = self.peak_nodes.max(nodes);
        let (at, first) = (at.min(self.end), (self.clock / self.slice_length) as usize);
        for (position, slice) in self.slices.iter_mut().enumerate().skip(first) {
            let until = at.min((position + 1) as f64 * self.slice_length);
            let seconds = (until - self.clock).max(0.0);
            slice.seconds += seconds;
            slice.size += seconds * size as f64;
            slice.allocated += seconds * allocated as f64;
            slice.ready += seconds * ready as f64;
            slice.starting += seconds * starting as f64;
            slice.nodes += seconds * nodes as f64;
            slice.overflow_nodes += seconds * overflow_nodes as f64;
            slice.at_maximum += seconds * f64::from(is_at_maximum);
            slice.peak_size = slice.peak_size.max((allocated + ready + starting) as f64);
            slice.peak_ready = slice.peak_ready.max(ready as f64);
            slice.peak_nodes = slice.peak_nodes.max(nodes as f64);
            self.clock = self.clock.max(until);
            if until >= at {
                break;
            }
        }
    }

    pub fn granted(&mut self, arrived: f64, waited: f64) {
        let Some(slice) = place(&mut self.slices, arrived / self.slice_length) else { return };
        slice.requests += 1;
        if waited > 0.0 {
            *self.waits.entry((waited * 1e3).ceil() as u64).or_default() += 1;
        }
    }

    pub fn refused(&mut self, arrived: f64) {
        let Some(slice) = place(&mut self.slices, arrived / self.slice_length) else { return };
        slice.requests += 1;
        slice.refused += 1;
        if let Some(day) = place(&mut self.refused_by_day, arrived / DAY) {
            *day += 1;
        }
    }

    pub fn report(self, name: Text, has_nodes: bool) -> Report {
        let requests: u64 = self.slices.iter().map(|slice| slice.requests).sum();
        let refused: u64 = self.refused_by_day.iter().sum();
        let hours = |of: fn(&Slice) -> f64| self.slices.iter().map(of).sum::<f64>() / 3600.0;
        let (granted, starts) = (requests - refused, self.created - self.created_before);
        Report {
            name,
            requests,
            refused,
            ready_server_hours: hours(|slice| slice.ready),
            starting_server_hours: hours(|slice| slice.starting),
            allocated_server_hours: hours(|slice| slice.allocated),
            node_hours: has_nodes.then(|| hours(|slice| slice.nodes)),
            overflow_node_hours: has_nodes.then(|| hours(|slice| slice.overflow_nodes)),
            peak_nodes: has_nodes.then_some(self.peak_nodes),
            peak_servers: self.peak_servers,
            hours_at_maximum: hours(|slice| slice.at_maximum),
            starts,
            starts_per_match: starts as f64 / granted.max(1) as f64,
            most_spare: self.most_spare,
            waited: self.waits.values().sum(),
            wait_p50_seconds: self.wait_at(0.5, granted),
            wait_p95_seconds: self.wait_at(0.95, granted),
            wait_p99_seconds: self.wait_at(0.99, granted),
            wait_max_seconds: self.wait_at(1.0, granted),
            refused_by_day: self.refused_by_day,
            slices: self.slices,
        }
    }

    /// The wait that this share of the `granted` requests did not exceed.
    fn wait_at(&self, share: f64, granted: u64) -> f64 {
        let mut longer = granted - (share * granted as f64).ceil() as u64;
        for (millis, count) in self.waits.iter().rev() {
            let Some(left) = longer.checked_sub(*count) else { return *millis as f64 / 1e3 };
            longer = left;
        }
        0.0
    }
}

/// The item at `position`, or the last for the trace's very end; `None` in the warm-up.
fn place<T>(items: &mut [T], position: f64) -> Option<&mut T> {
    let last = items.len().checked_sub(1).filter(|_| position >= 0.0)?;
    items.get_mut((position as usize).min(last))
}
