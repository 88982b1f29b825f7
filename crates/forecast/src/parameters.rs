//! Every choice that the forecast makes, each with the shape of demand that needs it.
//!
//! `cargo bench --bench shapes -- ablate` switches each off in turn, and names what then fails.

/// Times are in seconds, or in *spans*: the time from a server's being taken until its replacement is Ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameters {
    /// A count this many standard deviations from the rate replaces it. For surges.
    pub jump: f64,
    /// Demand is believed up to this many times what is certain to be no retry. For retries without keys.
    pub most_of_served: f64,
    /// Room that is taken this soon after a shortage went to callers who had waited, and is no burst.
    pub waiters_take_within: f64,
    /// Demand has stopped once this many bursts of it have failed to come. For quiet Fleets.
    pub absent_bursts: f64,
    /// One count raises the burstiness as if it were at most this many times as uneven. For frequent
    /// batches, which it must follow, and surges, which it must not.
    pub most_burst_effect: f64,
    /// Demand is a peak when it is this many deviations over the plan. For steady Fleets, whose chance highs are none.
    pub peak_deviations: f64,
    /// Peaks further apart than this are not waited for. For a matchmaker on a timer.
    pub longest_pause: f64,
    /// Peaks have stopped after this many of their longest pause.
    pub pauses_until_over: f64,
    /// A peak that ran out of room was at most this many times what is certain of it. For batches with retries.
    pub most_burst_growth: f64,
    /// Chance takes a count this many standard deviations from its mean, and no further.
    pub covered_deviations: f64,
    /// The rate is ordered for up to this many times what the last span asked. For batches, which are over at once.
    pub most_of_last_span: f64,
    /// This many units are believed even if none is served. For an empty Fleet.
    pub few: f64,
    /// What is usual is averaged over this many spans.
    pub usual_spans: f64,
    /// After this long without a request demand has stopped, whatever came before.
    pub longest_silence: f64,
    /// A rate is settled once not knowing it adds less than this share to a count's variance.
    pub most_doubt: f64,
    /// Misses that may be retries order nodes for at most this many times what is in use.
    pub most_growth: f64,
    /// Nodes are ordered for this share of what was refused. A surge is steepest at first, and a node that
    /// comes in vain stays for a while.
    pub refused_again: f64,
    /// The share of chance growth that the free room on present nodes does not take. For daily waves on nodes.
    pub unmet_by_free_room: f64,
    /// The wait for a node until one has been timed. It only wakes an overflow Fleet.
    pub assumed_node_wait: f64,
    /// A count this many standard deviations above the forecast is remembered. For daily events.
    pub surge: f64,
    /// Demand that nobody told of counts for this much toward a surge or a peak. For Fleets without Redis.
    pub trust_in_a_guess: f64,
    /// The longest wait for a node that is planned for.
    pub longest_node_wait: f64,
    /// One start counts for at most this many times the mean. For a pod that was stuck.
    pub most_of_mean_start: f64,
    /// A trial has made starts slower if they take this many times as long. For busy nodes.
    pub least_change: f64,
    /// An allocation that arrives this much later than the last one did is part of a backlog. For a
    /// watch that has stalled.
    pub shortest_stall: f64,
    /// How far a run of misses moves the logarithm of the miss rate that the formula is given. For all
    /// that the formula leaves out, such as that a Fleet shrinks late.
    pub margin_gain: f64,
}

impl Parameters {
    pub const USUAL: Self = Self {
        jump: 4.0,
        most_of_served: 2.5,
        waiters_take_within: 0.4,
        absent_bursts: 8.0,
        most_burst_effect: 9.0,
        peak_deviations: 4.0,
        longest_pause: 9000.0,
        pauses_until_over: 2.5,
        most_burst_growth: 8.0,
        covered_deviations: 3.0,
        most_of_last_span: 1.5,
        few: 2.0,
        usual_spans: 16.0,
        longest_silence: 3600.0,
        most_doubt: 0.25,
        most_growth: 6.0,
        refused_again: 0.6,
        unmet_by_free_room: 0.25,
        assumed_node_wait: 180.0,
        surge: 4.5,
        trust_in_a_guess: 0.6,
        longest_node_wait: 600.0,
        most_of_mean_start: 3.0,
        least_change: 1.15,
        shortest_stall: 2.0,
        margin_gain: 0.15,
    };
}
