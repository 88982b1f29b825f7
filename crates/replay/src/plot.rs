//! The replays as one HTML page, which loads nothing else.

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use muster_trace::Trace;

use crate::{Report, report::Slice};

/// The drawing area within a chart, in its own units.
const LEFT: f64 = 56.0;
const WIDTH: f64 = 920.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 130.0;
/// How many colours `plot.css` has. Each round of them has other dashes.
const COLOURS: usize = 8;
const DASHES: [&str; 7] = ["none", "7 2", "2 2", "9 2 2 2", "4 4", "14 3", "9 2 2 2 2 2"];
/// Steps for the time axis, in seconds. Longer ones are in months.
const TIME_STEPS: [i64; 15] = [
    1, 5, 15, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 259_200, 604_800, 1_209_600,
];
const MONTH: f64 = 30.44 * 86_400.0;

/// `assumptions` is a line on the model.
pub fn plot(trace: &Trace, assumptions: &str, reports: &[Report]) -> String {
    let each = |of: fn(&Slice) -> f64| {
        Vec::from_iter(reports.iter().map(|report| Vec::from_iter(report.slices.iter().map(of))))
    };
    let demand = each(|slice| 60.0 * slice.requests as f64 / slice.seconds);
    let slices = reports.first().map_or(&[][..], |first| &first.slices);
    let mut passed = 0.0;
    let middles = Vec::from_iter(slices.iter().map(|slice| {
        passed += slice.seconds;
        LEFT + WIDTH * (passed - slice.seconds / 2.0) / trace.length().as_secs_f64()
    }));
    let axis = (trace, &middles[..]);
    let banded = |title, unit: &str, mean, peak| {
        chart(
            title,
            &format!("{unit}; the line is the mean, and the band reaches the peak"),
            axis,
            None,
            [&each(mean), &each(peak)],
        )
    };
    let mut refused = each(|slice| slice.refused as f64);
    for counts in &mut refused {
        let mut sum = 0.0;
        for count in counts {
            sum += *count;
            *count = sum;
        }
    }
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "muster replay" }
                style {
                    (PreEscaped(include_str!("plot.css")))
                    @for n in 0..reports.len() { "body:has(#pick" (n) ":checked) .of:not(.of" (n) ") { opacity: 0.08; }" }
                }
            }
            body {
                h1 { "muster replay" }
                p { (assumptions) }
                @for note in trace.notes.iter().cloned().chain(reports.iter().filter_map(Report::note)) {
                    p.note { "Note: " (note) "." }
                }
                (trade_off(reports))
                (table(reports))
                (chart("Demand", "matches a minute", axis, demand.first(), [&[], &[]]))
                (banded("Size", "servers", |slice| slice.size / slice.seconds, |slice| slice.peak_size))
                (banded("Ready servers", "idle, and paid for", |slice| slice.ready / slice.seconds, |slice| slice.peak_ready))
                @if reports.iter().any(|report| report.node_hours.is_some()) {
                    (banded("Nodes", "running or on order", |slice| slice.nodes / slice.seconds, |slice| slice.peak_nodes))
                }
                (chart("Refused", "matches so far", axis, None, [&refused, &[]]))
            }
        }
    };
    page.into_string()
}

fn line_class(position: usize) -> String {
    format!("of of{position} s{}", position % COLOURS)
}

fn dashes(position: usize) -> &'static str {
    DASHES[position % DASHES.len()]
}

/// It is also the charts' legend, and picks a line out.
fn table(reports: &[Report]) -> Markup {
    let rows = Report::table(reports);
    html! {
        div.wide { table {
            thead { tr {
                th scope="col" { label { input type="radio" name="pick" checked; "All scalers" } }
                @for heading in rows.iter().take(1).flatten().skip(1) { th scope="col" { (heading) } }
            } }
            tbody { @for (position, row) in rows.iter().skip(1).enumerate() {
                tr {
                    th scope="row" { label {
                        input type="radio" name="pick" id={ "pick" (position) };
                        svg.key aria-hidden="true" { path class={ "line " (line_class(position)) } stroke-dasharray=(dashes(position)) d="M0 5H34" {} }
                        (position + 1) ". " (row[0])
                    } }
                    @for figure in &row[1..] { td { (figure) } }
                }
            } }
        } }
    }
}

/// One point for each scaler. The best are low and to the left.
fn trade_off(reports: &[Report]) -> Markup {
    let cost =
        |one: &Report| one.node_hours.unwrap_or(one.ready_server_hours + one.starting_server_hours);
    let unit = if reports.iter().any(|one| one.node_hours.is_some()) {
        "node hours"
    } else {
        "idle server hours"
    };
    let (least, most) =
        reports.iter().map(cost).fold((f64::MAX, 0.0_f64), |(a, b), one| (a.min(one), b.max(one)));
    let across = round_step(((most - least) / 6.0).max(most / 200.0).max(0.01));
    let (first, last) = ((least / across).ceil() - 1.0, (most / across).floor() + 1.0);
    let highest = reports.iter().map(Report::refused_percent).fold(0.01, f64::max);
    let up = round_step(highest / 4.0);
    let (steps, bottom) = ((highest / up).floor() + 1.0, TOP + HEIGHT);
    let x = |hours: f64| LEFT + WIDTH * (hours / across - first) / (last - first);
    let y = |percent: f64| bottom - HEIGHT * percent / (steps * up);
    let tidy = |value: f64| (value * 1e3).round() / 1e3;
    html! {
        h2 { "Refused against cost " small { "the share of matches refused, against " (unit) "; low and to the left is best" } }
        div.wide { svg.chart viewBox="0 0 1000 166" role="img" aria-label={ "Refused against " (unit) } {
            @for percent in (0..=steps as u32).map(|n| f64::from(n) * up) {
                line.rule x1=(LEFT) x2=(LEFT + WIDTH) y1=(y(percent)) y2=(y(percent)) {}
                text x=(LEFT - 8.0) y=(y(percent) + 4.0) text-anchor="end" { (tidy(percent)) "%" }
            }
            @for hours in (first.max(0.0) as u32..=last as u32).map(|n| f64::from(n) * across) {
                line.rule x1=(x(hours)) x2=(x(hours)) y1=(TOP) y2=(bottom + 4.0) {}
                text x=(x(hours)) y=(bottom + 19.0) text-anchor="middle" { (tidy(hours)) }
            }
            @for (position, report) in reports.iter().enumerate() {
                @let (x, y) = (x(cost(report)), y(report.refused_percent()));
                g class=(line_class(position)) {
                    circle cx=(x) cy=(y) r="8" { title { (report.name) } }
                    text.number x=(x) y=(y + 4.0) text-anchor="middle" { (position + 1) }
                }
            }
        } }
    }
}

/// `middles` is where each slice goes. Each of the `lines` has a band up to its `peaks`, if there are any.
fn chart(
    title: &str,
    unit: &str,
    (trace, middles): (&Trace, &[f64]),
    area: Option<&Vec<f64>>,
    [lines, peaks]: [&[Vec<f64>]; 2],
) -> Markup {
    let highest = area.into_iter().chain(lines).chain(peaks).flatten().copied().fold(1.0, f64::max);
    let step = round_step(highest / 4.0).max(1.0);
    let steps = (highest / step).ceil();
    let y = |value: f64| TOP + HEIGHT * (1.0 - value / (steps * step));
    let each_point = |values: &[f64]| {
        let known = middles.iter().zip(values).filter(|(_, value)| value.is_finite());
        Vec::from_iter(known.map(|(x, value)| format!("{x:.1},{:.1} ", y(*value))))
    };
    let points = |values: &[f64]| each_point(values).concat();
    let (right, bottom) = (LEFT + WIDTH, TOP + HEIGHT);
    html! {
        h2 { (title) " " small { (unit) } }
        div.wide { svg.chart viewBox="0 0 1000 166" role="img" aria-label={ (title) ", " (unit) } {
            @if let Some(area) = area {
                polygon.area points={ (LEFT) "," (bottom) " " (points(area)) (right) "," (bottom) } {}
            }
            @for value in (0..=steps as u32).map(|n| f64::from(n) * step) {
                line.rule x1=(LEFT) x2=(right) y1=(y(value)) y2=(y(value)) {}
                text x=(LEFT - 8.0) y=(y(value) + 4.0) text-anchor="end" { (value) }
            }
            @for (x, label) in time_ticks(trace) {
                line.rule x1=(x) x2=(x) y1=(TOP) y2=(bottom + 4.0) {}
                text x=(x) y=(bottom + 19.0) text-anchor="middle" { (label) }
            }
            @for (position, (means, peaks)) in lines.iter().zip(peaks).enumerate() {
                polygon class={ "band " (line_class(position)) } points={ (points(peaks)) (String::from_iter(each_point(means).into_iter().rev())) } {}
            }
            @for (position, values) in lines.iter().enumerate() {
                polyline class={ "line " (line_class(position)) } stroke-dasharray=(dashes(position)) points=(points(values)) {}
            }
        } }
    }
}

/// The next of 1, 2, 5, 10 and so on.
fn round_step(least: f64) -> f64 {
    let decade = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|n| n * decade)
        .into_iter()
        .find(|step| *step >= least)
        .unwrap_or(10.0 * decade)
}

/// Round times in UTC, and where they go.
fn time_ticks(trace: &Trace) -> Vec<(f64, String)> {
    let (length, start) = (trace.length().as_secs_f64(), trace.start.as_second());
    let times: Vec<(Timestamp, &str)> = match TIME_STEPS
        .into_iter()
        .find(|step| length / *step as f64 <= 10.0)
    {
        Some(step) => {
            let seconds = (0..=10).map(|n| start + (-start).rem_euclid(step) + n * step);
            let format = |second: i64| match step {
                ..60 => "%H:%M:%S",
                _ if second % 86_400 != 0 => "%H:%M",
                _ => "%-d %b",
            };
            seconds
                .filter_map(|second| Some((Timestamp::from_second(second).ok()?, format(second))))
                .collect()
        }
        None => {
            let fits = |months: &i64| length / MONTH / *months as f64 <= 12.5;
            let months = [1, 3, 6, 12].into_iter().find(fits).unwrap_or(24);
            let new_year = TimeZone::UTC.to_datetime(trace.start).date().first_of_year();
            let dates = new_year.series(months.months()).take(26);
            dates
                .filter_map(|date| Some((date.to_zoned(TimeZone::UTC).ok()?.timestamp(), "%b %Y")))
                .collect()
        }
    };
    let within = times.into_iter().filter(|(time, _)| (trace.start..=trace.end()).contains(time));
    Vec::from_iter(within.map(|(time, format)| {
        let share = time.duration_since(trace.start).as_secs_f64() / length;
        (LEFT + WIDTH * share, time.strftime(format).to_string())
    }))
}
