//! Counter and List: so many free seats across a Fleet's servers.

use std::fmt::Display;

use muster_model::{LabelSelector, Problem, Server, Tally, TallyKind, Text, scaler::CapacitySpec};

use crate::{
    Amount, Bound, Situation, Verdict,
    amount::{Headroom, party_size},
    removal_order,
    verdict::ceil_div,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Capacity {
    pub kind: TallyKind,
    pub key: Text,
    pub headroom: Headroom,
    selector: Option<LabelSelector>,
    /// Free seats count only in whole parties of this many.
    party: i128,
}

/// A Fleet's servers and seats, or one server's.
#[derive(Clone, Copy, Default)]
struct Stock {
    servers: i128,
    capacity: i128,
    free: i128,
}

struct Target {
    servers: i128,
    /// The bound that decided it, if one did.
    limit: Option<Bound>,
}

impl Target {
    fn of(servers: i128) -> Self {
        Self { servers, limit: None }
    }

    fn at(bound: Bound, servers: i128) -> Self {
        Self { servers, limit: Some(bound) }
    }
}

impl Capacity {
    pub fn new(kind: TallyKind, spec: &CapacitySpec) -> Result<Self, Problem> {
        Problem::unless(!spec.key.is_empty(), "key", format_args!("must name a {kind}"))?;
        let range = (spec.min_buffer_size, spec.max_buffer_size);
        let bounds = (spec.min_capacity, spec.max_capacity);
        let headroom = Headroom::new(&spec.buffer_size, range, bounds, "Capacity")?;
        spec.selector.iter().try_for_each(LabelSelector::check).map_err(|p| p.under("selector"))?;
        let party = party_size(spec.party_size)?.into();
        Ok(Self { kind, key: spec.key.clone(), headroom, selector: spec.selector.clone(), party })
    }

    /// Fails unless a new server has the key, and room for a party.
    pub fn check(&self, new_server: &Server) -> Result<(), String> {
        let missing =
            || format!("the Fleet's template has no {} {}", self.kind, Problem::quote(&self.key));
        let seats = new_server.tally(self.kind, &self.key).ok_or_else(missing)?;
        if self.party > 1 && i128::from(seats.available()) < self.party {
            return Err(format!("a new server would have no room for a party of {}", self.party));
        }
        Ok(())
    }

    /// The servers that its maximum comes to.
    pub fn most_servers(&self, new_server: &Server) -> i128 {
        self.headroom.max / self.stock_of(new_server).capacity.max(1)
    }

    pub fn judge(&self, situation: &Situation) -> Result<Verdict, String> {
        let new_server = situation.fleet.new_server();
        self.check(&new_server)?;
        let mut widened = self.clone();
        widened.headroom.max += situation.overflow_room() * self.stock_of(&new_server).capacity;
        widened.judge_with(&new_server, situation)
    }

    fn judge_with(&self, new_server: &Server, situation: &Situation) -> Result<Verdict, String> {
        let sums = situation.status.tally(self.kind, &self.key);
        let new = self.stock_of(new_server);
        let mut present = self.stock(situation, sums);
        let buffer = self.headroom.beside(sums.allocated_count.max(0));
        let waiting = i128::from(situation.demand.seats(self.kind, &self.key).max(0));
        let wanted = buffer.amount + waiting + situation.held_back() * new.free.max(0);
        let draining =
            situation.servers.iter().filter(|s| situation.is_ready_and_draining(s)).count();
        let unreplaced = (draining as i128 - ceil_div(wanted, new.free.max(1))).max(0);
        present.free += unreplaced * new.free.max(0);
        let percent_of_nothing =
            matches!(self.headroom.size, Amount::Percent(_)) && sums.allocated_count <= 0;

        let Headroom { min, max, .. } = self.headroom;
        let mut target = if percent_of_nothing && wanted == 0 && new.capacity >= min {
            Target::at(
                Bound::Min,
                situation.protected().max(self.fewest(wanted))
                    + situation.set_aside(0, &mut String::new()),
            )
        } else if present.capacity < min || (present.free < wanted && present.capacity <= max) {
            self.grow(present, new, wanted)?
        } else {
            self.shrink(situation, present, wanted, unreplaced)
        };
        // Free seats that a waiter could use would have served it. So it needs servers that are
        // not in use yet, however many seats are scattered over those that are.
        if waiting > 0 && new.free > 0 {
            let needed =
                situation.protected() + situation.held_back() + ceil_div(waiting, new.free);
            if needed > target.servers {
                let most = present.servers + self.room_for(present, new);
                target.servers = target.servers.max(needed.min(most));
                target.limit = (needed > most).then_some(Bound::Max);
            }
        }
        // Repeating the count of servers would cancel a scale-up that is under way.
        let is_unchanged = target.servers == present.servers && target.servers > 0;
        if is_unchanged && waiting == 0 && !percent_of_nothing {
            target.servers = situation.fleet.replicas.into();
        }

        let held = situation.held_back();
        let held = if held > 0 { format!(" + {held} servers held back") } else { String::new() };
        let reason = self.reason(present, format_args!("{buffer}{held}"), waiting, &target);
        let is_full = present.free >= wanted.max(1) && situation.are_all_running();
        let has_loose_seats = is_full && self.party == 1;
        Ok(Verdict { has_loose_seats, ..Verdict::new(target.servers, target.limit, reason) })
    }

    fn reason(
        &self,
        present: Stock,
        buffer: impl Display,
        waiting: i128,
        target: &Target,
    ) -> String {
        let Stock { free, capacity, .. } = present;
        let parties =
            if self.party > 1 { format!(" in parties of {}", self.party) } else { String::new() };
        let waiting = if waiting > 0 { format!(" + {waiting} waiting") } else { String::new() };
        let bound = match target.limit {
            Some(Bound::Min) => format!(", held up by minCapacity {}", self.headroom.min),
            Some(Bound::Max) => format!(", capped by maxCapacity {}", self.headroom.max),
            None => String::new(),
        };
        format!(
            "{free} of {capacity} {} free{parties} for {buffer}{waiting}: size {}{bound}",
            self.key, target.servers
        )
    }

    /// The whole Fleet's.
    fn stock(&self, situation: &Situation, sums: Tally) -> Stock {
        let mut stock = Stock {
            servers: situation.status.replicas.into(),
            capacity: sums.capacity,
            free: self.in_parties(sums.capacity - sums.count),
        };
        if self.looks_at_servers() && !situation.servers_are_guessed {
            stock.free = situation.servers.iter().map(|server| self.stock_of(server).free).sum();
            for server in situation.servers.iter().filter(|server| self.is_written_off(server)) {
                stock.servers -= 1;
                stock.capacity -= self.stock_of(server).capacity;
            }
        }
        let closing = situation.servers.iter().filter(|server| situation.is_closing(server));
        stock.free -= closing.map(|server| self.stock_of(server).free).sum::<i128>();
        stock
    }

    fn in_parties(&self, seats: i128) -> i128 {
        seats - seats % self.party
    }

    /// With a selector or parties, free seats count only on a server that is, or is starting to be,
    /// open to allocation.
    fn stock_of(&self, server: &Server) -> Stock {
        let tally =
            server.tally(self.kind, &self.key).filter(|_| server.is_live()).unwrap_or_default();
        let is_open = server.is_allocatable() || server.status.state.is_before_ready();
        let is_usable = (is_open || !self.looks_at_servers())
            && self.selector.as_ref().is_none_or(|selector| selector.matches(&server.meta.labels));
        let free = if is_usable { i128::from(tally.capacity) - i128::from(tally.count) } else { 0 };
        Stock { servers: 1, capacity: tally.capacity.into(), free: self.in_parties(free) }
    }

    /// A failed server then has no free seats. Its place is about to be refilled, so adding a server
    /// for it too would let a bad build run the Fleet up to its maximum.
    fn is_written_off(&self, server: &Server) -> bool {
        self.looks_at_servers() && server.is_live() && server.status.state.is_final()
    }

    pub fn looks_at_servers(&self) -> bool {
        self.selector.is_some() || self.party > 1
    }

    /// Only a policy that asks for nothing may empty its Fleet.
    fn fewest(&self, wanted: i128) -> i128 {
        (wanted > 0 || self.headroom.min > 0).into()
    }

    /// How many new servers the maximum allows.
    fn room_for(&self, present: Stock, new: Stock) -> i128 {
        (self.headroom.max - present.capacity).max(0) / new.capacity.max(1)
    }

    fn grow(&self, present: Stock, new: Stock, wanted: i128) -> Result<Target, String> {
        let below_min = present.capacity < self.headroom.min;
        if (below_min && new.capacity <= 0) || (!below_min && new.free <= 0) {
            let or = if self.selector.is_some() { ", or does not match the selector" } else { "" };
            return Err(format!(
                "a new server would add no room: the template's {} is full{or}",
                self.kind
            ));
        }
        let for_min = if below_min {
            ceil_div(self.headroom.min - present.capacity, new.capacity)
        } else {
            0
        };
        let for_buffer = if new.free > 0 { ceil_div(wanted - present.free, new.free) } else { 0 };
        let (added, most) = (for_min.max(for_buffer), self.room_for(present, new));
        Ok(if added > most {
            Target::at(Bound::Max, (present.servers + most).max(below_min.into()))
        } else if for_min >= for_buffer {
            Target::at(Bound::Min, present.servers + added)
        } else {
            Target::of(present.servers + added)
        })
    }

    /// Walks the servers in the order that Agones would remove them.
    /// The seats of `unreplaced` Ready servers on draining nodes are counted as free.
    fn shrink(
        &self,
        situation: &Situation,
        mut left: Stock,
        wanted: i128,
        mut unreplaced: i128,
    ) -> Target {
        let Headroom { min, max, .. } = self.headroom;
        let fewest = self.fewest(wanted);
        if left.free == wanted && left.capacity <= max {
            return Target::of(left.servers);
        }
        if left.capacity == min && left.free > wanted {
            return Target::at(Bound::Min, left.servers);
        }
        let counted =
            situation.servers.iter().copied().filter(|server| !self.is_written_off(server));
        for server in removal_order(situation.fleet, counted, situation.node_load) {
            let one = self.stock_of(server);
            let was_unreplaced = unreplaced > 0 && situation.is_ready_and_draining(server);
            unreplaced -= i128::from(was_unreplaced);
            let next = Stock {
                servers: left.servers - 1,
                capacity: left.capacity - one.capacity,
                free: left.free
                    - if situation.is_closing(server) && !was_unreplaced { 0 } else { one.free },
            };
            let has_seats = server.tally(self.kind, &self.key).is_some();
            if has_seats && let Some(target) = self.stop_at(left, next, wanted) {
                return Target { servers: target.servers.max(fewest), ..target };
            }
            left = next;
        }
        Target {
            servers: left.servers.max(fewest),
            limit: (left.capacity > max).then_some(Bound::Max),
        }
    }

    /// Where shrinking ends, if it does before or just after the server that makes `next` of `left`.
    fn stop_at(&self, left: Stock, next: Stock, wanted: i128) -> Option<Target> {
        let Headroom { min, max, .. } = self.headroom;
        if next.capacity > max {
            return None;
        }
        // Above the maximum a server goes, whatever that leaves of the buffer or the minimum.
        let takes_too_much = left.free <= wanted || next.free < wanted || next.capacity < min;
        if left.capacity > max && takes_too_much {
            Some(Target::at(Bound::Max, next.servers))
        } else if next.free < wanted {
            Some(Target::of(left.servers))
        } else if next.capacity < min {
            Some(Target::at(Bound::Min, left.servers))
        } else if next.free == wanted {
            Some(Target::of(next.servers))
        } else {
            (next.capacity == min).then(|| Target::at(Bound::Min, next.servers))
        }
    }
}
