//! All that is learnt from a flow's slots, and the forecast that follows from it.

use crate::{
    Basis, Forecast, Parameters, Totals,
    bursts::Bursts,
    growth::Growth,
    maths::{Counts, Ring, fade},
    peaks::{Peak, Peaks},
    rate::Rate,
    shortage::Shortage,
    slot::{Moment, SLOTS, Slot},
    start_up::StartUp,
    surges::Surges,
};

pub(crate) struct Demand {
    parameters: &'static Parameters,
    rate: Rate,
    shortage: Shortage,
    growth: Growth,
    pub bursts: Bursts,
    /// For each slot: what was asked for, and what the rate alone was ready for in a span.
    pub asked: Counts,
    covered: Ring,
    /// Beyond the Ready servers, and beyond the nodes.
    pub peaks: Peaks,
    pub node_peaks: Peaks,
    /// The time in which new nodes can give a Ready server, once the Fleet has waited for any.
    node_lead: Option<f64>,
    pub surges: Surges,
    /// What is certain to be no retry, each second, over one span.
    certain: f64,
    usual: Usual,
    /// Since the last request: the seconds, and the units that should have come at the rate before it.
    silent: f64,
    absent: f64,
    rate_before: f64,
    /// The spans since there was last no room.
    spans_with_room: f64,
    totals: Totals,
}

/// Each second, over [`Parameters::usual_spans`].
#[derive(Default)]
struct Usual {
    served: f64,
    returned: f64,
    lost: f64,
    lost_squared: f64,
}

impl Demand {
    pub fn new(parameters: &'static Parameters) -> Self {
        Self {
            parameters,
            rate: Rate::new(parameters),
            shortage: Shortage::default(),
            growth: Growth::default(),
            bursts: Bursts::default(),
            asked: Counts::default(),
            covered: Ring::default(),
            peaks: Peaks::default(),
            node_peaks: Peaks::default(),
            node_lead: None,
            surges: Surges::default(),
            certain: 0.0,
            usual: Usual::default(),
            silent: parameters.longest_silence,
            absent: 0.0,
            rate_before: 0.0,
            spans_with_room: 0.0,
            totals: Totals::default(),
        }
    }

    pub fn is_short(&self) -> bool {
        self.spans_with_room < 1.0 && self.silent < self.parameters.longest_silence
    }

    pub fn add(&mut self, slot: Slot, now: Moment) {
        let (parameters, rate) = (self.parameters, self.rate.per_second());
        let served = slot.taken + slot.taken_late;
        let began_to_wait = (slot.more_waiting + slot.taken_late).max(slot.taken_late);
        let certain = slot.taken + began_to_wait + slot.first_misses;
        self.certain = self.certain * fade(slot.seconds, now.span) + certain / now.span;
        self.usual.add(&slot, parameters.usual_spans * now.span);
        self.spans_with_room =
            if slot.full > 0.0 { 0.0 } else { self.spans_with_room + slot.seconds / now.span };

        let hidden = self.shortage.hidden(&slot, self.ceiling(now.span), now);
        let (burstiness, hears) = (self.bursts.burstiness(), self.shortage.hears(now));
        let guessed = if hears { 0.0 } else { (hidden - slot.taken_late).max(0.0) };
        self.growth.add(&slot, guessed, now.seconds);
        let expected = self.expected(now.span, now.span);
        // A peak is counted over more than a span, which in a large Fleet outweighs chance.
        let longer = expected * PEAK_SLOTS as f64 / SLOTS as f64;
        let covered = 1.0
            + (expected + parameters.peak_deviations * expected.sqrt())
                .max(longer + parameters.covered_deviations * longer.sqrt());
        let most = parameters.most_burst_growth * (self.certain * now.span + 1.0);
        let doubtful = (slot.missed - slot.first_misses + parameters.trust_in_a_guess * guessed)
            .min(most - self.asked.last(SLOTS));
        self.asked.push(certain + doubtful.max(0.0));
        self.covered.push(covered);
        let (need, seconds, total) = (self.asked.last(PEAK_SLOTS), now.seconds, self.asked.total());
        let excess = need - self.covered.ago(PEAK_SLOTS);
        self.peaks.see(Peak { need, rise: need, excess, seconds, total }, parameters);
        // One shortage is one peak, however it wavers.
        if let Some([need, rise, excess]) =
            self.node_lead.map(|lead| self.growth.beyond_the_plan(lead, parameters))
            && (excess > 0.0 || need < self.growth.in_use() + parameters.few)
        {
            self.node_peaks.see(Peak { need, rise, excess, seconds, total }, parameters);
        }
        // A shortage makes bursts of its own, so the time that it touches counts as even.
        self.bursts.add(slot.taken + hidden.min(rate * slot.seconds), parameters.most_burst_effect);
        let peak = self.peaks.habitual().unwrap_or(0.0);
        let seen = slot.taken + hidden - (1.0 - parameters.trust_in_a_guess) * guessed;
        let usual = rate.max(peak / now.span);
        self.surges.watch([seen, slot.taken + hidden], usual, burstiness.long, parameters, now);
        self.rate.add(slot.taken + hidden, slot.seconds, now.span, burstiness);

        // By the rate, which retries do not inflate; and the rest of the burst that took the last room.
        self.totals.missed += rate * slot.full + slot.ran_out * (burstiness.short - 1.0) / 2.0;
        self.totals.taken += served;
        if served + slot.missed + slot.more_waiting.max(0.0) > 0.0 {
            (self.silent, self.absent, self.rate_before) = (0.0, 0.0, self.rate.per_second());
        } else {
            self.silent += slot.seconds;
            // With no room, requests may be coming that nobody tells of.
            if hidden <= NEXT_TO_NOTHING * rate * slot.seconds {
                self.absent += self.rate_before * slot.seconds;
            }
        }
    }

    /// The most demand that is believed, each second.
    fn ceiling(&self, span: f64) -> f64 {
        let Parameters { most_of_served, few, .. } = self.parameters;
        most_of_served * self.certain.max(self.usual.served) + few / span
    }

    /// What the rate comes to over `lead`. Servers are of no use before the requests that they are for,
    /// so a rate that has jumped is ordered for as it proves itself.
    fn expected(&self, lead: f64, span: f64) -> f64 {
        let Parameters { longest_silence, absent_bursts, most_of_last_span, few, .. } =
            *self.parameters;
        let is_absent = self.absent > absent_bursts * self.bursts.burstiness().short;
        if self.silent >= longest_silence || (self.silent > QUIET_SPANS * span && is_absent) {
            return 0.0;
        }
        let proven = (most_of_last_span * self.asked.last(SLOTS) + few) / span;
        let proven = proven.max(most_of_last_span * self.usual.served);
        // A peak like the others is over as soon as they were.
        let is_usual = |peak: &f64| self.asked.last(SLOTS) <= most_of_last_span * peak;
        let peak = self.peaks.habitual().filter(is_usual).map_or(proven, |peak| peak / span);
        self.rate
            .per_second()
            .min(self.ceiling(span))
            .min(proven)
            .min(peak.max(most_of_last_span * self.usual.served))
            * lead
    }

    /// By the rate or, if that is more, by a surge that is due.
    pub fn forecast(&mut self, start_up: &StartUp, lag: f64, now: Moment) -> Forecast {
        let (parameters, lead) = (self.parameters, start_up.lead() + lag);
        // Bursts of one size leave nothing to chance, and their peak is kept ready.
        let burstiness = if self.peaks.are_alike() { 1.0 } else { self.bursts.burstiness().long };
        let node_wait = start_up.node_wait();
        self.node_lead = node_wait.map(|wait| lead + wait);
        let Usual { returned, lost, lost_squared, .. } = self.usual;
        let due = |is_whole| self.surges.expected(now.time, lead, node_wait, is_whole);
        let (mut surge, live) = (due(false), self.expected(lead, now.span));
        // The usual matches that end meanwhile make room on the present nodes.
        surge.count =
            (surge.count - self.usual.served * node_wait.unwrap_or(0.0)).max(surge.rate * lead);
        let horizon = lead + node_wait.unwrap_or(parameters.assumed_node_wait);
        let (growth, spread) = self.growth.over(horizon, start_up.has_lacked_nodes(), parameters);
        // A surge that was foreseen is no sign of another like it.
        let growth = if growth > 0.0 { (growth - due(true).count).max(0.0) } else { 0.0 };
        let planned = if node_wait.is_some() { growth } else { 0.0 };
        let doubt = self.rate.doubt_over(lead);
        let (rate, count, doubt, basis, planned) = match () {
            // It was measured once, so its error equals the count's.
            () if surge.count > live + planned => {
                (surge.rate, surge.count, 1.0, Basis::Memory, 0.0)
            }
            () if doubt < parameters.most_doubt => {
                (live / lead, live, doubt, Basis::SettledRate, planned)
            }
            () => (live / lead, live, parameters.most_doubt, Basis::NewRate, planned),
        };
        let returned = returned.min(rate) * lead;
        Forecast {
            rate,
            mean: count - returned + planned,
            variance: (count + returned) * burstiness * (1.0 + doubt),
            node_variance: spread * burstiness,
            unplanned_growth: growth - planned,
            burstiness,
            basis,
            peaks: self
                .peaks
                .rhythm()
                .map(|rhythm| (rhythm.peak + rhythm.per_second * lag, rhythm.share)),
            node_peaks: self.node_peaks.rhythm().map(|rhythm| (rhythm.peak, rhythm.share)),
            in_use: self.growth.in_use(),
            at_risk: lost * lead + parameters.covered_deviations * (lost_squared * lead).sqrt(),
            node_wait,
            totals: self.totals,
            ..Forecast::new(parameters)
        }
    }
}

/// A peak is counted over this many slots: a little more than a span, since starts vary.
const PEAK_SLOTS: usize = SLOTS + SLOTS / 8;
/// A guess below this share of the rate is one that has faded away.
const NEXT_TO_NOTHING: f64 = 0.01;
/// A shorter silence is no sign that demand has stopped.
const QUIET_SPANS: f64 = 2.0;

impl Usual {
    fn add(&mut self, slot: &Slot, span: f64) {
        let kept = fade(slot.seconds, span);
        self.served = self.served * kept + (slot.taken + slot.taken_late) / span;
        self.returned = self.returned * kept + slot.returned / span;
        self.lost = self.lost * kept + slot.lost / span;
        self.lost_squared = self.lost_squared * kept + slot.lost_squared / span;
    }
}
