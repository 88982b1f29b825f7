//! Adaptive: the smallest buffer that meets a miss rate, from what has been measured.

use std::{fmt::Write, ops::RangeInclusive};

use muster_forecast::{Basis, Forecast, Unit};
use muster_model::{Problem, Server, State, TallyKind, scaler::AdaptiveSpec};

use crate::{
    Bound, Situation, Verdict,
    amount::{party_size, replica_bounds},
    set,
    verdict::{Need, Tuning, ceil_div},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Adaptive {
    miss_percent: f64,
    pub unit: Unit,
    /// In servers, or in seats.
    buffer_range: RangeInclusive<i64>,
    pub replicas: RangeInclusive<i128>,
}

impl Adaptive {
    pub fn new(spec: &AdaptiveSpec) -> Result<Self, Problem> {
        let percent = spec.miss_rate.strip_suffix('%').and_then(|number| number.parse().ok());
        let miss_percent = percent.filter(|percent| (0.001..=50.0).contains(percent));
        let miss_percent = miss_percent.ok_or_else(|| {
            let rule = "must be a percentage from 0.001% to 50%, such as 0.1%";
            Problem::new("missRate", format!("{} {rule}", Problem::quote(&spec.miss_rate)))
        })?;
        let party = party_size(spec.party_size)?;
        let seats = |kind, key: &str| Unit::Seats { kind, key: key.into(), party };
        let unit = match (set(&spec.counter), set(&spec.list)) {
            (Some(key), None) => seats(TallyKind::Counter, key),
            (None, Some(key)) => seats(TallyKind::List, key),
            (Some(_), Some(_)) => {
                return Err(Problem::new("", "takes a counter or a list, not both"));
            }
            (None, None) => {
                Problem::unless(
                    spec.party_size.is_none(),
                    "partySize",
                    "needs a counter or a list",
                )?;
                Unit::Servers
            }
        };
        let most = spec.max_buffer_size.unwrap_or(i64::MAX);
        let least = spec.min_buffer_size.unwrap_or(1);
        Problem::unless(least >= 0, "minBufferSize", "must not be negative")?;
        Problem::unless(
            most >= least.max(1),
            "maxBufferSize",
            "must be at least 1 and minBufferSize",
        )?;
        let replicas = replica_bounds(spec.min_replicas, spec.max_replicas)?;
        Ok(Self { miss_percent, unit, buffer_range: least..=most, replicas })
    }

    pub fn miss_rate(&self) -> f64 {
        self.miss_percent / 100.0
    }

    /// The units that a new server adds.
    pub fn room_of_new(&self, new_server: &Server) -> Result<i64, String> {
        let Unit::Seats { kind, key, party } = &self.unit else { return Ok(1) };
        match (new_server.tally(*kind, key), self.unit.room(new_server)) {
            (None, _) => Err(format!("the Fleet's template has no {kind} {}", Problem::quote(key))),
            (Some(_), 0) => Err(format!("a new server would have no room for a party of {party}")),
            (Some(_), room) => Ok(room),
        }
    }

    pub fn judge(&self, situation: &Situation, tuning: Tuning) -> Result<Verdict, String> {
        let forecast = situation.knowledge.forecast(&self.unit);
        let forecast = forecast.ok_or("an Adaptive policy needs to watch the Fleet's servers")?;
        let units_for = |forecast: &Forecast| tuning.margin.units_for(forecast, self.miss_rate());
        // A costly node is woken for chance, and not filled for it.
        let (by_rate, on_new_nodes) = match situation.members {
            [] => (units_for(forecast), 0),
            _ => (units_for(&forecast.on_present_nodes()), units_for(&forecast.on_new_nodes())),
        };
        let needed = by_rate.max(forecast.units_for_peaks(self.miss_rate()));
        let in_units = |amount: i64| ceil_div(amount.into(), self.unit.size().into());
        let most = in_units(*self.buffer_range.end());
        let buffer = needed.clamp(in_units(*self.buffer_range.start()), most);
        let waiting = i128::from(self.unit.needed_by(situation.demand));

        let allocated = i128::from(situation.status.allocated_replicas);
        // The watch's count must not be subtracted from a review's.
        let registering =
            if situation.servers_are_guessed { 0 } else { situation.knowledge.registering.into() };
        let reserved = (situation.protected() - allocated - registering).max(0);
        let idle = self.idle_servers(situation, forecast, buffer, waiting)?.max(tuning.least_idle);
        let mut wanted = allocated + reserved + idle;

        let mut reason = format!("{allocated} Allocated");
        if reserved > 0 {
            let _ = write!(reason, " + {reserved} Reserved");
        }
        wanted += situation.set_aside(idle, &mut reason);
        self.explain(&mut reason, buffer, idle, forecast);
        if needed > most {
            reason += ", capped by maxBufferSize";
        }
        if situation.demand.requests > 0 {
            let _ = write!(reason, "; {} waiting", situation.demand.requests);
        }
        let size = i128::from(situation.fleet.replicas.min(tuning.first_size));
        let is_held = forecast.is_learning && wanted < size;
        if is_held {
            wanted = size;
            let _ = write!(reason, "; keeping {size} while it measures");
        }
        let bounds = *self.replicas.start()..=self.replicas.end() + situation.overflow_room();
        let mut verdict = Verdict::within(&bounds, wanted, reason);
        let per_server = match self.unit {
            Unit::Servers => 1,
            Unit::Seats { .. } => self.room_of_new(&situation.fleet.new_server())?,
        };
        verdict.has_loose_seats = self.unit != Unit::Servers
            && self.unit.size() == 1
            && buffer > 0
            && verdict.limit != Some(Bound::Max)
            && situation.are_all_running();
        verdict.need = Some(Need {
            forecast: *forecast,
            buffer,
            idle,
            soon: ceil_div((on_new_nodes - buffer).max(0), per_server.into()),
            unit_size: self.unit.size(),
            miss_rate: self.miss_rate(),
            is_from_formula: buffer == by_rate && !is_held && verdict.limit.is_none(),
        });
        Ok(verdict)
    }

    /// The servers to have beyond those in use.
    fn idle_servers(
        &self,
        situation: &Situation,
        forecast: &Forecast,
        buffer: i128,
        waiting: i128,
    ) -> Result<i128, String> {
        let Unit::Seats { kind, key, party } = &self.unit else {
            // Those who wait are what the margin is for, so it is not started on top of them.
            let expected = (forecast.mean.ceil() as i128).max((*self.buffer_range.start()).into());
            return Ok(buffer.max(expected.min(buffer) + waiting));
        };
        let per_server = self.room_of_new(&situation.fleet.new_server())?.into();
        let in_matches: i128 = if situation.servers_are_guessed {
            let sums = situation.status.tally(*kind, key);
            (sums.allocated_capacity - sums.allocated_count).max(0) / i128::from(*party)
        } else {
            let allocated = situation
                .servers
                .iter()
                .filter(|server| server.is(State::Allocated) && !situation.is_closing(server));
            allocated.map(|server| i128::from(self.unit.room(server))).sum()
        };
        let lasting = (in_matches - forecast.at_risk as i128).max(0);
        // Room in a running match that a waiter could use would have served it.
        let for_seats = ceil_div((buffer - lasting).max(0) + waiting, per_server);
        // Callers that pass over free seats need what a buffer of whole servers would give.
        let whole =
            situation.knowledge.forecast(&Unit::Servers).filter(|_| forecast.is_room_unusable);
        let most = ceil_div((*self.buffer_range.end()).into(), per_server * i128::from(*party));
        Ok(for_seats.max(whole.map_or(0, |whole| whole.units_for(self.miss_rate()).min(most))))
    }

    fn explain(&self, reason: &mut String, buffer: i128, idle: i128, forecast: &Forecast) {
        let size = self.unit.size();
        let _ = match &self.unit {
            Unit::Servers => write!(reason, " + buffer {buffer}"),
            Unit::Seats { key, .. } => {
                write!(reason, " + {idle} idle, a buffer of {} {key}", buffer * i128::from(size))
            }
        };
        let rate = forecast.rate * size as f64;
        let _ = write!(reason, " for {rate:.0$} a second", decimals(rate));
        if forecast.basis == Basis::Memory {
            *reason += " as at this time before";
        }
        if forecast.units_for_peaks(self.miss_rate()) == buffer && buffer > 0 {
            let _ = write!(reason, " in bursts of {}", buffer * i128::from(size));
        } else if forecast.burstiness >= 2.0 {
            let _ = write!(reason, " in bursts of {:.0}", forecast.burstiness * size as f64);
        }
        let _ = match forecast.start_up {
            Some(seconds) => {
                write!(reason, ", {seconds:.0$} s to start", usize::from(seconds < 10.0))
            }
            None => write!(reason, ", no start timed yet"),
        };
        if let Some(seconds) = forecast.node_wait {
            let _ = write!(reason, " and {seconds:.0} s for a node");
        }
        let _ = write!(reason, ", {}% missed", self.miss_percent);
    }
}

/// Enough for two digits that matter.
fn decimals(rate: f64) -> usize {
    match rate {
        0.001..0.1 => 3,
        0.1..1.0 => 2,
        1.0..10.0 => 1,
        _ => 0,
    }
}
